import { valueAt } from "../../base";
import type { Api } from "../../kube/kubectl-api";
import type { KubeObject } from "../../kube/objects";
import type { Identity } from "./request";

const RBAC = "/apis/rbac.authorization.k8s.io/v1";
const EVERYONE = "system:authenticated";

export interface Binding extends Pick<KubeObject, "metadata"> {
  roleRef: { kind: string; name: string };
  subjects?: { kind: string; name: string }[];
}

/** What bindings already give a login, one line each. Those that Kubernetes gives every login are left out. */
export function grantsTo({ user, groups }: Identity, bindings: Binding[]): string[] {
  return bindings.flatMap(({ metadata: { name, namespace, labels }, roleRef, subjects }) => {
    const isBuiltIn = labels?.["kubernetes.io/bootstrapping"] === "rbac-defaults";
    const own = isBuiltIn ? groups : [...groups, EVERYONE];
    const subject = subjects?.find((each) =>
      each.kind === "User" ? each.name === user : each.kind === "Group" && own.includes(each.name),
    );
    if (!subject) return [];
    const [scope, kind] = namespace ? [`in ${namespace}`, "RoleBinding"] : ["everywhere", "ClusterRoleBinding"];
    return `${roleRef.kind} ${roleRef.name} ${scope}, as the ${subject.kind.toLowerCase()} ${subject.name} (${kind} ${name})`;
  });
}

export async function readGrants(api: Api, identity: Identity): Promise<string[]> {
  const lists = ["clusterrolebindings", "rolebindings"].map((kind) =>
    api.list<Binding & KubeObject>(`${RBAC}/${kind}`),
  );
  return grantsTo(identity, (await Promise.all(lists)).flat());
}

/** The API server is asked, since a role of any name or a webhook may allow everything. */
export async function mayDoEverything(api: Api, { user, groups }: Identity): Promise<boolean> {
  const review = {
    apiVersion: "authorization.k8s.io/v1",
    kind: "SubjectAccessReview",
    spec: { user, groups: [...groups, EVERYONE], resourceAttributes: { verb: "*", group: "*", resource: "*" } },
  };
  const args = ["create", "--raw", "/apis/authorization.k8s.io/v1/subjectaccessreviews", "-f", "-"];
  const answer = await api.run("ask what the login may do", args, JSON.stringify(review));
  return valueAt(JSON.parse(answer), ["status", "allowed"]) === true;
}
