export function surveyOf(files: Record<string, string | Buffer>, more: object = {}) {
  const found = Object.entries(files).map(([path, content]) => [
    path,
    { mode: "600", owner: "root:root", text: content.toString(), bytes: Buffer.from(content) },
  ]);
  return { files: new Map(found), units: new Map(), started: new Map(), swaps: [], clockOffset: 0, ...more } as never;
}

/** A host on which each detached step ends as `result` says. */
export function shellWith(result: () => string) {
  const scripts: string[] = [];
  const attempt = async ({ text }) => {
    scripts.push(text);
    return {
      code: text.startsWith("systemctl is-active") ? 3 : 0,
      stdout: text.includes("echo running") ? result() : "",
      stderr: "",
    };
  };
  const run = async (_action, script) => (await attempt(script)).stdout;
  return { scripts, shell: { name: "cp1", host: { name: "cp1", address: "192.0.2.11" }, attempt, run } as never };
}

export const manifest = (image: string) => JSON.stringify({ spec: { containers: [{ image }] } });

export const planeAt = (version: string, etcd = "3.6.5") =>
  surveyOf({
    "/etc/kubernetes/kubelet.conf": "",
    "/var/lib/airlock/generated/kubeletconfiguration/kubelet.conf": "",
    "/etc/kubernetes/manifests/etcd.yaml": manifest(`etcd:${etcd}`),
    "/etc/kubernetes/manifests/kube-apiserver.yaml": manifest(`kube-apiserver:v${version}`),
  });
