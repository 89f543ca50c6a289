import { statSync } from "node:fs";
import { expandPath, Failure, fingerprint, listed, rebasePath, Secrets, type Tree, valueAt } from "../../base";
import { writeWhole } from "../../bundle/whole-file";
import { StackMasks } from "../../resources/review/stack-masks";
import { TYPES } from "../../resources/tokens";
import type { SshOptions } from "../../spec/schema/cluster";
import { type Host, hostsIn } from "../../ssh/host";
import { trustedKeyOf } from "../../ssh/host-key";
import { type Target, targetOf } from "../../ssh/target";
import { readState } from "../stack-state";
import { note, print } from "../terminal";
import { withoutCredentials, withoutSecrets } from "./baseline-content";
import { formatBaseline, isBaselineFile, readBaseline } from "./baseline-file";

interface BaselineFlags {
  out: string;
  name?: string;
  stack?: string;
  cwd?: string;
}

type Hop = Exclude<NonNullable<SshOptions["jump"]>[number], string>;

/** Undefined where a command leads to the machine, which a baseline never carries. */
function hopsTo({ through }: Target): Hop[] | undefined {
  if (typeof through !== "object") return through === undefined ? [] : undefined;
  const { host, port, user } = through;
  const earlier = hopsTo(through);
  return earlier && [...earlier, { host, port, user, hostKey: trustedKeyOf(through) }];
}

/** The way to a machine and its host key, as this machine's SSH config and known hosts have them. */
async function forReviewer({ name, address, ssh }: Host, cwd: string): Promise<Host> {
  const inProject = (path?: string): string | undefined => (path && path !== "none" ? rebasePath(path, cwd) : path);
  const paths = { knownHostsFile: inProject(ssh.knownHostsFile), configFile: inProject(ssh.configFile) };
  const target = await targetOf({ name, address, ssh: { ...ssh, ...paths } });
  const [jump, hostKey] = [hopsTo(target), trustedKeyOf(target)];
  const own = { port: target.port, connectTimeout: target.seconds, hostKey };
  if (!jump) return { name, address, ssh: { ...own, host: ssh.host } };
  // The reviewer's own SSH config may have the key for a jump host, or a CA for host keys.
  const configFile = hostKey && jump.length === 0 ? "none" : undefined;
  return { name, address, ssh: { ...own, host: target.host, configFile, ...(jump.length > 0 && { jump }) } };
}

export async function baseline({ out, name, stack: wanted, cwd = "." }: BaselineFlags): Promise<void> {
  if (statSync(expandPath(out), { throwIfNoEntry: false })?.size && !isBaselineFile(out))
    throw new Failure(`${out} exists, and is not a baseline`, "only a baseline is overwritten", "choose another name");
  const [secrets, writtenAt] = [new Secrets(), new Date().toISOString()];
  const { stack = "", resources: all, isUnfinished } = readState(wanted, cwd, secrets);
  const stored = all.filter((each) => !each.delete && each.type !== TYPES.maskingKey);
  if (stored.length === 0)
    throw new Failure(
      "cannot write a baseline",
      "this stack has built nothing with Airlock",
      "name another with --stack",
    );
  const key = all.find(({ type }) => type === TYPES.maskingKey)?.outputs.maskingKey;
  if (typeof key !== "string")
    throw new Failure(
      `cannot write a baseline of ${stack}`,
      "its machines have no reviewer from whom they keep their secrets",
      "set drift.reviewerKey if the spec has none, and run pulumi up",
    );
  const hosts = new Map(
    stored
      .flatMap(({ inputs }) => hostsIn(withoutCredentials(inputs.access as Tree)))
      .map((host) => [fingerprint(host), host]),
  );
  const reviewed = new Map(
    await Promise.all([...hosts].map(async ([id, host]) => [id, await forReviewer(host, cwd)] as const)),
  );
  const clusters = stored.filter(({ type }) => type === TYPES.cluster).map(({ inputs }) => inputs);
  const nameOf = (inputs: Tree): string => String(valueAt(inputs, ["settings", "name"]));
  const masks = new StackMasks(key, secrets);
  const context = {
    ...{ masks, secrets },
    forReviewer: (host: Host) => reviewed.get(fingerprint(host)) as Host,
    controlPlanesOf: (cluster: string) =>
      valueAt(
        clusters.find((each) => nameOf(each) === cluster),
        ["access", "controlPlanes"],
      ),
  };
  const resources = stored.map((each) => withoutSecrets(each, context));
  const site = name ?? (clusters.map(nameOf).join("+") || stack);
  await writeWhole(expandPath(out), formatBaseline({ name: site, stack, writtenAt, keyId: masks.keyId, resources }));

  const written = readBaseline(out);
  const machines = [...new Map([...reviewed.values()].map((host) => [`${host.name} ${host.address}`, host])).values()];
  const keyless = machines.filter(({ ssh }) => !ssh.hostKey).map((host) => host.name);
  if (keyless.length > 0)
    note(`It has no host key for ${listed(keyless)}, so the reviewer's known_hosts must vouch for those.`);
  if (isUnfinished) note("A pulumi up is running or was interrupted. Write the baseline again when one has finished.");
  print(
    `Wrote ${out}: the site ${written.name}, with ${machines.length} machines, as the last pulumi up left it. It holds no secret.`,
  );
}
