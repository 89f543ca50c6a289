import { delimiter, join } from "node:path";
import { onPath } from "./command";
import { builtKubernetes } from "./sources/built";
import { condaPrograms } from "./sources/conda";
import { officialKubernetes, officialTool } from "./sources/official";
import { chooseSource, type Source } from "./sources/source";

export { type Registry, startRegistry } from "./upstream/registry";

export const packagedVersions = ["1.31.4", "1.32.3", "1.33.4", "1.34.3"];
export const builtVersions = ["1.35.12", "1.36.8", "1.37.3"];
export const defaultKubernetesVersion = "1.34.3";

export const isPackaged = (version: string) => Number(version.split(".")[1]) <= 34;

/** A folder with every Kubernetes program of one version: from conda-forge, or else built. */
export function kubernetesPrograms(version: string): Promise<string> {
  if (!isPackaged(version)) return builtKubernetes(version);
  return condaPrograms("kubernetes", version, ["kubernetes-server", "kubernetes-node", "kubernetes-client"]);
}

export async function kubernetesPath(
  program: string,
  version: string,
  source: Source = chooseSource(),
): Promise<string> {
  return source === "official"
    ? officialKubernetes(program, version)
    : join(await kubernetesPrograms(version), program);
}

export const kubeadmPath = (version: string, source = chooseSource()) => kubernetesPath("kubeadm", version, source);
export const kubectlPath = (version: string, source = chooseSource()) => kubernetesPath("kubectl", version, source);

const toolVersions = { skopeo: "1.22.0", crane: "0.21.6", oras: "1.2.3", cosign: "3.0.4", syft: "1.44.0" };

/** Another project's program, to check ours against: from conda-forge, or else from PATH or its makers. */
export async function toolPath(name: keyof typeof toolVersions): Promise<string> {
  if (onPath("micromamba")) return join(await condaPrograms(name, toolVersions[name]), name);
  return onPath(name) ?? officialTool(name, toolVersions[name]);
}

const chartTools = { helm: ["kubernetes-helm", "4.2.0"], kustomize: ["kustomize", "5.8.1"] };

/** A PATH that has `helm` and `kustomize`: from conda-forge, or else as the machine has them. */
export async function pathWithChartTools(path = process.env.PATH): Promise<string> {
  if (!onPath("micromamba")) return path ?? "";
  const folders = await Promise.all(Object.values(chartTools).map(([name, version]) => condaPrograms(name, version)));
  return [...folders, path].join(delimiter);
}
