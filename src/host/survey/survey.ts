import type { FoundHost } from "../../files/found";
import type { ClusterView } from "../../kube/cluster-view";
import type { ImageListing } from "../../runtime/driver";
import type { RuntimeKind } from "../../runtime/drivers";
import type { StaticPod } from "./static-pods";

/** All that a run needs to know about a host, from one round trip. */
export interface Survey extends FoundHost, ImageListing {
  machineId: string;
  architecture: string;
  /** What the script printed under this name. Probes get their answers from here. */
  section(name: string): string;
  /** How many seconds its clock is ahead of this machine's. */
  clockOffset: number;
  tools: string[];
  /** Of the few paths whose presence alone matters. */
  present: string[];
  addresses: string[];
  routes: string[];
  firewallRules: string[];
  swaps: string[];
  modules: string[];
  sysctls: Map<string, string>;

  /** By name. Empty where the host runs the survey of an earlier release. */
  staticPods: Map<string, StaticPod>;
  kubeletCertificate: string;
  /** As its stamp says. `images` is absent when it did not list them. */
  runtime: RuntimeKind;
  runtimeAnswers: boolean;
  /** Absent unless this is a control plane whose API server answers. */
  cluster?: ClusterView;
}
