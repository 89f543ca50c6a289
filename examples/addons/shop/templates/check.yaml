apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-check
  annotations:
    helm.sh/hook: post-install,post-upgrade
spec:
  template:
    spec:
      restartPolicy: OnFailure
      containers:
        - name: check
          image: {{ .Values.image | quote }}
          command: [sh, -c, "until timeout 2 wget -qO- http://{{ .Release.Name }} 2> /dev/null; do sleep 1; done"]
