import { jsonIn } from "../base";

/** An image that a pod names, in any phase of the pod. */
export interface PodImage {
  namespace: string;
  pod: string;
  container: string;
  image: string;
  /** Why the container is not running, as the kubelet has it. */
  waiting?: string;
}

const row = (name: string, image: string): string =>
  `{{printf "[%q,%q,%q,%q" $p.metadata.namespace $p.metadata.name ${name} (or ${image} "")}}`;

const containers = (list: string, statuses: string): string =>
  `{{range $c := $p.spec.${list}}}${row("$c.name", "$c.image")}{{with $p.status}}{{range .${statuses}}}{{if eq .name $c.name}}\
{{with .state}}{{with .waiting}}{{printf ",%q" (or .reason "")}}{{end}}{{end}}{{end}}{{end}}{{end}}]{{"\\n"}}{{end}}`;

const TEMPLATE = [
  "{{range $p := .items}}",
  containers("containers", "containerStatuses"),
  containers("initContainers", "initContainerStatuses"),
  containers("ephemeralContainers", "ephemeralContainerStatuses"),
  `{{range $v := $p.spec.volumes}}{{with $v.image}}${row("$v.name", ".reference")}]{{"\\n"}}{{end}}{{end}}{{end}}`,
].join("");

/** The arguments of kubectl that print a line of JSON for each. */
export const LIST_POD_IMAGES = ["get", "pods", "--all-namespaces", "-o", `go-template=${TEMPLATE}`];

export function parsePodImages(text: string): PodImage[] {
  const rows = text.split("\n").map(jsonIn).filter(Array.isArray);
  return rows.map(([namespace, pod, container, image, waiting]) => ({ namespace, pod, container, image, waiting }));
}
