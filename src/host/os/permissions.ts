import { matchesPattern, sh } from "../../base";
import { differs, type Finding } from "../../drift";
import * as at from "../../files/places";
import { UNITS } from "../../files/units";
import type { FILE_CHECKS } from "../../spec/cis";
import { probe } from "../survey/probe";
import type { Survey } from "../survey/survey";
import { addUser } from "../users";

// The owners and modes that the CIS benchmark asks for, of the files that no other comparison covers.

/** The benchmark wants an owner for etcd's folder. etcd itself still runs as root. */
export const ETCD_USER = "etcd";
export const ETCD_USER_COMMENT = "Airlock owner of etcd data";

const ADMINS = [at.ADMIN_KUBECONFIG, `${at.KUBERNETES}/super-admin.conf`];
const [CONTROLLERS = "", SCHEDULER = ""] = at.POD_KUBECONFIGS;
/** An adopted node may still have kubeadm's drop-in, which the benchmark then looks at instead. */
const KUBELET_UNITS = [`${UNITS}/${at.KUBELET}`, `${UNITS}/${at.KUBELET}.d/10-kubeadm.conf`];

/** The widest mode, or the owner. */
const RULES: [check: (typeof FILE_CHECKS)[number], paths: string[], wanted: number | string][] = [
  ["1.1.11", [at.ETCD_DATA], 0o700],
  ["1.1.12", [at.ETCD_DATA], `${ETCD_USER}:${ETCD_USER}`],
  ["1.1.13", ADMINS, 0o600],
  ["1.1.14", ADMINS, "root:root"],
  ["1.1.15", [SCHEDULER], 0o600],
  ["1.1.16", [SCHEDULER], "root:root"],
  ["1.1.17", [CONTROLLERS], 0o600],
  ["1.1.18", [CONTROLLERS], "root:root"],
  ["1.1.19", [at.PKI, `${at.PKI}/*`], "root:root"],
  ["1.1.20", [`${at.PKI}/*.crt`], 0o644],
  ["1.1.21", [`${at.PKI}/*.key`], 0o600],
  ["4.1.1", KUBELET_UNITS, 0o600],
  ["4.1.9", [at.KUBELET_CONFIG], 0o600],
];

export const permissions = probe(
  "permissions",
  sh`stat -L -c '%a %U:%G %n' ${[...ADMINS, ...at.POD_KUBECONFIGS, ...KUBELET_UNITS, at.KUBELET_CONFIG, at.ETCD_DATA]}
find ${at.PKI} -exec stat -L -c '%a %U:%G %n' {} +`,
  (text) =>
    [...text.matchAll(/^(\d+) (.*?) (\/.*)$/gm)].map(([, mode = "", owner = "", path = ""]) => ({ mode, owner, path })),
);

const ADD_USER = addUser(ETCD_USER, ETCD_USER_COMMENT);

/** `exceptions` is undefined where the cluster has no profile. */
export function comparePermissions(
  node: string,
  exceptions: string[] | undefined,
  hasEtcd: boolean,
  survey: Survey,
): Finding[] {
  const rules = RULES.filter(([check]) => exceptions && !exceptions.includes(check));
  const found = permissions.of(survey).filter(({ path }) => hasEtcd || path !== at.ETCD_DATA);
  return found.flatMap(({ mode, owner, path }) =>
    rules
      .filter(([, paths]) => paths.some((pattern) => matchesPattern(pattern, path)))
      .flatMap(([, , limit]) => {
        if (typeof limit === "string") {
          const repair = { run: sh`chown ${limit} ${path}`, ...(path === at.ETCD_DATA && { first: ADD_USER }) };
          return differs({
            node,
            target: { kind: "file", path, setting: "owner" },
            found: owner,
            wanted: limit,
            repair,
          });
        }
        const wanted = (Number.parseInt(mode, 8) & limit).toString(8);
        // With fewer digits, chmod keeps a folder's setgid bit.
        const repair = { run: sh`chmod ${wanted.padStart(5, "0")} ${path}` };
        return differs({ node, target: { kind: "file", path, setting: "mode" }, found: mode, wanted, repair });
      }),
  );
}
