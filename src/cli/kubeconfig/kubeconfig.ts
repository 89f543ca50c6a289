import { X509Certificate } from "node:crypto";
import { accessSync, constants, lstatSync, rmSync, statSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { codeOf, expandPath, Failure, orUndefined, type Progress, quote } from "../../base";
import { diskFailure } from "../../bundle/whole-file";
import { CLUSTER_CA } from "../../files/places";
import { readStamp } from "../../host/stamp";
import { Api } from "../../kube/kubectl-api";
import { controlPlaneHosts, endpointIn } from "../../preflight/site";
import { renderKubeconfig } from "../../render/kubeconfig";
import { Run } from "../../run/run";
import { joinedIn, type SurveyedHost, surveyAll } from "../../run/surveys";
import type { ClusterSpec } from "../../spec/schema/cluster";
import { interruptible } from "../interruptible";
import { loadWithLogins } from "../logins";
import { note, print } from "../terminal";
import { createRequest, type Identity, identityOf, lifetimeOf } from "./request";
import { mayDoEverything, readGrants } from "./rights";
import { signedByCluster } from "./signing";
import { verifyLogin } from "./verify";

interface Flags {
  user: string;
  out: string;
  group?: string[];
  expires: string;
  admin?: boolean;
}

/** The signer starts a certificate 5 minutes early, and may take those from its end. */
const BACKDATE_SECONDS = 360;
const STOPPED = new Failure("interrupted, so no file was written");

const exists = (out: string): Failure =>
  new Failure(`${out} exists`, "a login never overwrites a file", "choose another name with --out");

/** Before anything is signed, since that cannot be taken back. */
function requireFreePlace(out: string): void {
  const path = expandPath(out);
  if (orUndefined(() => lstatSync(path))) throw exists(out);
  const refuse = (cause: string): Failure => new Failure(`cannot write ${out}`, cause, "name another place");
  if (!orUndefined(() => statSync(dirname(path)).isDirectory())) throw refuse("its folder does not exist");
  if (!orUndefined(() => accessSync(dirname(path), constants.W_OK) ?? true))
    throw refuse("you may not write in its folder");
}

function writePrivate(out: string, text: string): void {
  try {
    writeFileSync(expandPath(out), text, { flag: "wx", mode: 0o600, flush: true });
  } catch (error) {
    if (codeOf(error) === "EEXIST") throw exists(out);
    orUndefined(() => rmSync(expandPath(out)));
    throw diskFailure(error, out);
  }
}

async function findControlPlane(spec: ClusterSpec, run: Run): Promise<SurveyedHost> {
  const hosts = controlPlaneHosts(spec);
  const { seen, unseen } = await surveyAll(hosts, run.firstObserver().survey);
  const members = joinedIn({ seen }).filter(({ survey }) => readStamp(survey, "member")?.cluster === spec.name);
  const { connection } = await Api.find(members.map(({ host }) => run.connect(host))).catch((error: unknown) => {
    if (members.length > 0) throw error;
    throw (
      unseen[0] ??
      new Failure(
        `no control plane of ${spec.name} can sign a login`,
        "none of them has joined this cluster",
        "check controlPlanes in the spec; if the cluster is not built yet, run pulumi up first",
      )
    );
  });
  return members.find(({ host }) => host.name === connection.name) as SurveyedHost;
}

function describeRights({ user }: Identity, grants: string[], isAdmin: boolean): string[] {
  if (grants.length > 0) return ["It has these rights already:", ...grants.map((each) => `  ${each}`)];
  if (isAdmin) return ["The cluster's authorizers let it do everything."];
  return [
    "No binding gives it any rights yet. To let it read the namespace default, for example, run:",
    `  kubectl create rolebinding ${user.toLowerCase().replace(/[^a-z\d]+/g, "-")}-view --namespace default --clusterrole view --user ${quote(user)}`,
  ];
}

async function issue(spec: ClusterSpec, identity: Identity, flags: Flags, run: Run, progress: Progress): Promise<void> {
  const { user, groups } = identity;
  const { host, survey } = await findControlPlane(spec, run);
  const connection = run.connect(host);
  const api = new Api(connection);
  const [grants, isAdmin] = await Promise.all([readGrants(api, identity), mayDoEverything(api, identity)]);
  if (isAdmin && !flags.admin)
    throw new Failure(
      `${user} would be an administrator of the whole cluster, with a certificate that cannot be revoked`,
      grants.join("\n") || "the cluster's authorizers let this login do everything",
      "choose another name or other groups; or, if that is what you want, add --admin",
    );

  // The signer counts by its own clock.
  const now = Date.now() + survey.clockOffset * 1000;
  const seconds = lifetimeOf(flags.expires, now);
  const { request, privateKey } = await createRequest(identity);
  const certificate = await signedByCluster(api, request, seconds, progress);
  const [endpoint, ca] = [endpointIn(spec), survey.files.get(CLUSTER_CA)?.text ?? ""];
  await verifyLogin({ name: spec.name, endpoint, ca, certificate, privateKey }, identity, connection, progress);
  progress.signal.throwIfAborted();
  const embedded = (text: string): string => Buffer.from(text).toString("base64");
  const credentials = { "client-certificate-data": embedded(certificate), "client-key-data": embedded(privateKey) };
  writePrivate(flags.out, renderKubeconfig(spec.name, endpoint, ca, user, credentials));

  const end = new Date(new X509Certificate(certificate).validTo);
  if (end.getTime() < now + (seconds - BACKDATE_SECONDS) * 1000)
    note(
      `Warning: the login ends before --expires ${flags.expires}. The cluster signs for no longer than its CA lasts, nor than the controller manager's cluster-signing-duration, by default a year.`,
    );
  const inGroups =
    groups.length > 0
      ? `, in ${groups.length > 1 ? "the groups" : "the group"} ${groups.map((each) => `"${each}"`).join(", ")}`
      : "";
  const until = `${end.toISOString().slice(0, 16).replace("T", " ")} UTC`;
  print(
    [
      `Wrote ${flags.out}. It logs in to ${spec.name} as ${user}${inGroups}, until ${until}.`,
      ...describeRights(identity, grants, isAdmin),
      "Kubernetes cannot revoke a certificate. To shut this login out sooner, remove the bindings of its user and its groups.",
    ].join("\n"),
  );
}

export async function kubeconfig(file: string, flags: Flags): Promise<void> {
  const identity = identityOf(flags.user, flags.group ?? []);
  lifetimeOf(flags.expires, Date.now());
  requireFreePlace(flags.out);
  const spec = loadWithLogins(file);
  await Run.during({ withoutApi: true }, (run) =>
    interruptible(run.halted, STOPPED, (progress) => issue(spec, identity, flags, run, progress)),
  );
}
