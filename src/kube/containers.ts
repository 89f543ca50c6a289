import { jsonIn, type Script, sh } from "../base";
import { CORE_ROLES } from "../spec/names";

/** One container of a pod that has not ended. */
export interface RunningContainer {
  namespace: string;
  pod: string;
  node: string;
  restartPolicy: string;
  /** The kind of the pod's owner. That of a static pod is `Node`. */
  owner: string;
  graceSeconds: number;
  name: string;
  image: string;
  /** The rest is absent for an init container, and before the kubelet has reported. */
  imageId?: string;
  id?: string;
  ready?: boolean;
  running?: boolean;
  /** Why it is not running, as the kubelet has it. */
  waiting?: string;
}

const HEAD = `{{printf "[%q,%q,%q,%q," $p.metadata.namespace $p.metadata.name (or $p.spec.nodeName "") $p.spec.restartPolicy}}\
{{with $p.metadata.ownerReferences}}{{printf "%q" (index . 0).kind}}{{else}}""{{end}}{{printf ",%v,%q,%q" (or $p.spec.terminationGracePeriodSeconds 0) $c.name (or $c.image "")}}`;
const STATUS = `{{range $p.status.containerStatuses}}{{if eq .name $c.name}}\
{{printf ",%q,%q,%t," (or .imageID "") (or .containerID "") .ready}}{{if .state.running}}true{{else}}false{{end}}\
{{with .state.waiting}}{{printf ",%q" (or .reason "")}}{{end}}{{end}}{{end}}`;
/** A line of JSON for each container. Whole pods would be a hundred times the size. */
const TEMPLATE = `{{range $p := .items}}{{range $c := $p.spec.containers}}${HEAD}${STATUS}]{{"\\n"}}{{end}}\
{{range $c := $p.spec.initContainers}}${HEAD}]{{"\\n"}}{{end}}{{end}}`;

export function listContainers(kubectl: Script): Script {
  return sh`${kubectl} get pods --all-namespaces --field-selector status.phase!=Succeeded,status.phase!=Failed -o ${`go-template=${TEMPLATE}`}`;
}

/** In the order of the template. */
const FIELDS = "namespace pod node restartPolicy owner graceSeconds name image imageId id ready running waiting".split(
  " ",
);

export function parseContainers(text: string): RunningContainer[] {
  // Go quotes some characters in a way that is not JSON. None of our images has one, so such a row is skipped.
  const rows = text.split("\n").map(jsonIn).filter(Array.isArray);
  return rows.map((row) => Object.fromEntries(FIELDS.map((name, index) => [name, row[index]])) as RunningContainer);
}

/** Airlock renames the images of these containers itself. */
export function isCore({ namespace, name }: Pick<RunningContainer, "namespace" | "name">): boolean {
  return namespace === "kube-system" && CORE_ROLES.some((role) => role === name);
}
