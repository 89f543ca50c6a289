import { API_PORT, familyOf, hostPort, isAddress } from "../../base";
import { MANIFESTS } from "../../files/places";
import type { AddressChange } from "../../host/readdress-record";
import { INIT_CONFIG } from "../../render/kubeadm";
import { HOSTS_FOLDER } from "../../runtime/containerd/config";
import { MOVED_NOTICE } from "../../runtime/mirror-trust";

// A node's files with new addresses in them. That is just enough for the cluster to start, and `pulumi up` does the rest.

/** A node has its images under their old names, and the mirror serves nothing until `pulumi up` has moved it. */
const NOT_IN_IMAGE = `(?<!image(?:Repository)?[:=] ?["']?)`;

/** Only where it is not a part of a longer address or name. */
function whole(text: string): string {
  const joins = isAddress(text) && familyOf(text) === 6 ? String.raw`\w:` : String.raw`\w`;
  const start = /^[\w:]/.test(text) && !text.startsWith("://") ? `(?<![${joins}.])` : "";
  return String.raw`${start}${text.replace(/[.[\]]/g, "\\$&")}(?![${joins}]|\.\w)`;
}

/** All at once, since one machine may get the address that another had. Of two entries for one text, the later counts. */
export function replaceAddresses(text: string, entries: [from: string, to: string][]): string {
  const table = new Map(entries);
  const longestFirst = [...table.keys()].sort((a, b) => b.length - a.length);
  if (table.size === 0) return text;
  const pattern = new RegExp(`${NOT_IN_IMAGE}(?:${longestFirst.map(whole).join("|")})`, "g");
  return text.replace(pattern, (found) => table.get(found) ?? found);
}

/** Workloads may have the mirror's old address in the names of their images, so that name leads to the new one. */
function redirect(path: string, text: string, changes: AddressChange[]): string {
  const mirrors = changes.filter(({ kind, from, to }) => kind === "mirror" && from !== to);
  const moved = replaceAddresses(
    text,
    mirrors.map(({ from, to }) => [`://${from}`, `://${to}`]),
  );
  const isOldName = mirrors.some(({ from }) => path.startsWith(`${HOSTS_FOLDER}/${from}:`));
  return isOldName && !moved.includes(MOVED_NOTICE) ? moved + MOVED_NOTICE : moved;
}

export function rewriteFile(node: string, path: string, text: string, changes: AddressChange[]): string {
  if (path.startsWith(`${HOSTS_FOLDER}/`)) return redirect(path, text, changes);
  const entries = changes.flatMap(({ kind, from, to }): [string, string][] => (kind === "mirror" ? [] : [[from, to]]));
  // The old endpoint may have been this control plane's own address, and the new one need not be.
  const namesEndpoint = path === INIT_CONFIG || path.endsWith("admin.conf");
  const own = changes.find(({ name, kind }) => name === node && kind === "control-plane");
  if (own && !namesEndpoint) entries.push([hostPort(own.from, API_PORT), hostPort(own.to, API_PORT)]);
  const rewritten = replaceAddresses(text, entries);
  // No mirror may answer yet. `pulumi up` puts the policy back.
  return path.startsWith(`${MANIFESTS}/`)
    ? rewritten.replaceAll("imagePullPolicy: Always", "imagePullPolicy: IfNotPresent")
    : rewritten;
}
