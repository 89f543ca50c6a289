import { defaultKubernetesVersion, packagedVersions } from "../lab/programs";
import { describeKubeadm } from "../support/kubeadm";

// 1.34.0 has another etcd than later releases of 1.34.
for (const version of [...packagedVersions, "1.34.0"]) {
  if (version !== defaultKubernetesVersion) describeKubeadm(version);
}
