import { join } from "node:path";
import { condaPrograms } from "./sources/conda";
import { officialKubernetes } from "./sources/official";
import { chooseSource, type Source } from "./sources/source";

export { type Registry, startRegistry } from "./upstream/registry";

export const kubernetesVersions = ["1.31.4", "1.32.3", "1.33.4", "1.34.3"];
export const defaultKubernetesVersion = "1.34.3";

/** A folder with every Kubernetes program of one version, from conda-forge. */
export function kubernetesPrograms(version: string): Promise<string> {
  return condaPrograms("kubernetes", version, ["kubernetes-server", "kubernetes-node", "kubernetes-client"]);
}

async function pathOf(program: string, version: string, source: Source): Promise<string> {
  return source === "official"
    ? officialKubernetes(program, version)
    : join(await kubernetesPrograms(version), program);
}

export const kubeadmPath = (version: string, source = chooseSource()) => pathOf("kubeadm", version, source);
export const kubectlPath = (version: string, source = chooseSource()) => pathOf("kubectl", version, source);
