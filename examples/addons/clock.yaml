apiVersion: batch/v1
kind: CronJob
metadata: { name: clock }
spec:
  schedule: "0 * * * *"
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          containers: [{ name: clock, image: "busybox:1.37", command: [date] }]
