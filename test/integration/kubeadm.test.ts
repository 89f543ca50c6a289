import { defaultKubernetesVersion } from "../lab/programs";
import { describeKubeadm } from "../support/kubeadm";

describeKubeadm(defaultKubernetesVersion);
