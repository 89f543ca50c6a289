import { pipeline } from "node:stream";
import { createGzip } from "node:zlib";
import { expandPath, MASK, messageOf, type Script, type Secrets, sh, VERSION } from "../base";
import { writeWhole } from "../bundle/whole-file";
import { AS_STARTED } from "../files/on-start";
import { ADMIN_KUBECONFIG, GENERATIONS, MANIFESTS, POD_KUBECONFIGS } from "../files/places";
import { withoutSecrets } from "../files/redact";
import type { SeenHost } from "../host/checks/site";
import { readOsRecord } from "../host/os/settings/record";
import { manifestPath } from "../host/survey/kubeadm-files";
import { tarStream } from "../oci/archive";
import { RUNTIME_UNITS } from "../runtime/drivers";
import { STATIC_PODS } from "../spec/names";
import type { ClusterSpec } from "../spec/schema/cluster";
import type { Connection } from "../ssh/connection";
import type { Host } from "../ssh/host";

const LOG_LINES = 1000;
/** Files that are entirely secret, or hold copies of secret files. */
const LEFT_OUT = new RegExp(
  `\\.(key|htpasswd)$|/encryption\\.yaml$|/api-server/files/|^(${[ADMIN_KUBECONFIG, ...POD_KUBECONFIGS].join("|")}|${GENERATIONS}|${AS_STARTED})`,
);
const isOthersPod = (path: string): boolean =>
  path.startsWith(MANIFESTS) && !STATIC_PODS.some((name) => path === manifestPath(name));
const kubectl = sh`kubectl --kubeconfig ${ADMIN_KUBECONFIG} --request-timeout 5s --cache-dir /dev/null/none`;
const COMMANDS: Record<string, Script> = {
  system: sh`uname -a; cat /etc/os-release; date; df -h; ip address; ip route; iptables-save`,
  units: sh`systemctl --no-pager status ${RUNTIME_UNITS} kubelet 'airlock-*' --lines 0; systemctl --no-pager --failed`,
  journal: sh`for unit in ${RUNTIME_UNITS} kubelet 'airlock-*'; do journalctl --no-pager -n ${LOG_LINES} -u "$unit"; done`,
  pods: sh`tail -v -n 100 /var/log/pods/kube-system_*/*/*.log`,
  cluster: sh`[ ! -f ${ADMIN_KUBECONFIG} ] || ${kubectl} get nodes,pods,events --all-namespaces -o wide`,
};

/** A pod's variables may be secrets under any name, and a proxy's credentials may have no URL scheme before them. */
export function scrub(name: string, text: string): string {
  const valueless = /\/(init|join)\.yaml$/.test(name) ? text : text.replace(/(?<=\bvalue"?: ).*/g, MASK);
  return withoutSecrets(valueless.replace(/(?<=^|[\s="']|\/\/)[^\s="'/:]+:(?!\/\/)\S+@(?!sha256:)/gm, `${MASK}@`));
}

interface Contents {
  spec: ClusterSpec;
  /** What the checks said. */
  text: string;
  hosts: SeenHost[];
  connect(host: Host): Connection;
  secrets: Secrets;
}

async function filesOf({ host, survey, provided }: SeenHost, connection: Connection): Promise<[string, string][]> {
  const outputs = Object.entries(COMMANDS).map(async ([name, script]): Promise<[string, string]> => {
    const said = await connection
      .attempt(sh`set +e; exec 2>&1; ${script}`, { seconds: 30 })
      .then(({ stdout }) => stdout, messageOf);
    return [`${host.name}/${name}.txt`, said];
  });
  // Any of these may be a secret that this command has not read.
  const ofOs = [...(provided?.paths ?? []), ...Object.keys(readOsRecord(survey)?.files ?? {})];
  const files = [...survey.files].flatMap(([path, { text }]): [string, string][] =>
    text === undefined || LEFT_OUT.test(path) || isOthersPod(path) || ofOs.includes(path)
      ? []
      : [[`${host.name}/files${path}`, text]],
  );
  return [...(await Promise.all(outputs)), ...files];
}

/** The checks, the spec, and each host's config files and recent logs, as a .tar.gz. */
export async function writeSupportArchive(
  out: string,
  { spec, text, hosts, connect, secrets }: Contents,
): Promise<void> {
  const masked = secrets.mark(spec, () => MASK);
  const entries: [string, string][] = [
    ["checks.txt", `Airlock ${VERSION}\n${text}\n`],
    ["spec.json", JSON.stringify(masked, (key, value) => (key === "content" ? MASK : value), 2)],
    ...(await Promise.all(hosts.map((seen) => filesOf(seen, connect(seen.host))))).flat(),
  ];
  const tar = tarStream(async (add) => {
    for (const [name, content] of entries)
      await add({ name: `support/${name}` }, Buffer.from(scrub(name, secrets.redact(content))));
  });
  const packed = pipeline(tar, createGzip(), () => {});
  await writeWhole(expandPath(out), packed, 0o600);
}
