import { sh, traitsOf, wordsIn } from "../../base";
import { RUNTIMES } from "../../runtime/drivers";
import { isJoined, REJOIN } from "../membership";
import { selinuxState } from "../os/selinux";
import { compareSwap } from "../os/swap";
import { HOST_TOOLS, NODE_TOOLS, osRelease, SYSTEMS, systemOf } from "../os/systems";
import { pendingPackages } from "../packages/install";
import { usesSelinux } from "../runtime/generation";
import { firstLine, probe } from "../survey/probe";
import type { Survey } from "../survey/survey";
import { type Found, type HostChecks, hostCheck, unanswered } from "./check";
import { isNode, type SeenHost } from "./site";

/** The runtime needs overlay; kube-proxy and the CNI plugins need the rest. One of the last two is enough. */
const KERNEL_MODULES = [
  "overlay",
  "br_netfilter",
  "xt_comment",
  "xt_conntrack",
  "xt_MASQUERADE",
  "nft_compat",
  "ip_tables",
];

/** Where the kernel's lists are missing, nothing can be told. Before Linux 5.2 the module for masquerading had another name. */
export const MODULES = sh`read -r line < /proc/sys/kernel/osrelease; lists=/lib/modules/$line/modules
[ -s "$lists.dep" ] && for module in ${KERNEL_MODULES}; do
  [ -d "/sys/module/$module" ] || grep -qE "/($module|ipt_\${module#xt_})\.ko" "$lists.dep" "$lists.builtin" || echo "$module"
done`;

const MOST_SKEW_SECONDS = 30;

/** Whether the bundle is about to install such a package. */
const willInstall = (pattern: RegExp, { packages, survey }: SeenHost): boolean =>
  pendingPackages(packages, survey).some(({ name }) => pattern.test(name));

export function lackingTools(survey: Survey, tools: string[]): Found {
  const missing = tools.filter((tool) => !survey.tools.includes(tool));
  const system = systemOf(survey);
  const packages = [...new Set(missing.map((tool) => system?.packages[tool] ?? tool))].join(", ");
  return (
    missing.length > 0 && [
      `it has no ${missing.join(", ")}`,
      `install ${packages}, or list the files under carry.packages`,
    ]
  );
}

export function noSystemd({ survey }: Pick<SeenHost, "survey">): Found {
  return (
    !survey.present.includes("/run/systemd/system") && ["systemd is not running", "use a host that boots with systemd"]
  );
}

export const systemChecks: HostChecks = {
  os: hostCheck({
    probes: { release: osRelease },
    verdict({ seen, release }) {
      const system = systemOf(seen.survey);
      const oldest = system?.oldest[release.id] ?? 0;
      return [
        noSystemd(seen),
        !system && [
          `it runs ${release.id || "an unknown system"}`,
          `use ${SYSTEMS.map(({ name }) => name).join(", ")}`,
        ],
        Number.parseInt(release.version, 10) < oldest && [
          `it runs ${release.id} ${release.version}`,
          `use ${oldest} or later`,
        ],
      ];
    },
  }),
  kernel: hostCheck({
    stops: "minor upgrades",
    probes: {
      kernel: probe("kernel", firstLine("/proc/sys/kernel/osrelease"), String),
      lackingModules: probe("lacking modules", MODULES, (text) =>
        wordsIn(text).filter(
          (name, _, all) => name !== "ip_tables" && (name !== "nft_compat" || all.includes("ip_tables")),
        ),
      ),
    },
    verdict({ seen, kernel, lackingModules }) {
      const [major = 0, minor = 0] = kernel.split(".").map(Number);
      const modules = systemOf(seen.survey)?.modules.replaceAll("KERNEL", kernel) ?? "the kernel's other modules";
      if (!isNode(seen)) return [];
      return [
        !major && unanswered("its kernel's version", "cat /proc/sys/kernel/osrelease"),
        major > 0 && major * 1000 + minor < 4018 && [`its kernel is ${kernel}`, "use 4.18 or later"],
        lackingModules.length > 0 &&
          !willInstall(/^(kernel|linux)-/, seen) && [
            `its kernel lacks the modules ${lackingModules.join(", ")}`,
            `install ${modules}, or list it under carry.packages`,
          ],
      ];
    },
  }),
  cgroups: hostCheck({
    stops: "minor upgrades",
    probes: { version: probe("cgroups", sh`[ -f /sys/fs/cgroup/cgroup.controllers ] && echo 2 || echo 1`, Number) },
    verdict: ({ seen, site, version }) => [
      isNode(seen) &&
        version === 1 &&
        !traitsOf(site.kubernetesVersion).takesCgroupV1 &&
        !site.allowCgroupV1 && [
          `it has cgroup v1, which Kubernetes ${site.kubernetesVersion} refuses`,
          "boot it with systemd.unified_cgroup_hierarchy=1, or set allowCgroupV1: true",
        ],
    ],
  }),
  swap: hostCheck({
    repaired: true,
    verdict: ({ seen, site }) =>
      (isNode(seen) && !site.swapAllowed ? compareSwap("", seen.survey) : []).map(({ subject }) => [
        `${subject} is on`,
        "pulumi up turns it off",
      ]),
  }),
  tools: hostCheck({
    verdict({ seen, site }) {
      const tools = [
        ...(isNode(seen)
          ? NODE_TOOLS.filter((tool) => tool !== "conntrack" || traitsOf(site.kubernetesVersion).needsConntrack)
          : []),
        ...(seen.runtime && !site.mirror ? (RUNTIMES[seen.runtime.kind].images.loader.tools ?? []) : []),
        ...(seen.role === "control-plane" && site.virtualAddress ? ["keepalived"] : []),
      ];
      // The bundle's packages may bring them, and kubeadm looks again afterwards.
      const hasPending = pendingPackages(seen.packages, seen.survey).length > 0;
      return [lackingTools(seen.survey, hasPending ? HOST_TOOLS : [...HOST_TOOLS, ...tools])];
    },
  }),
  clock: hostCheck({
    verdict({ seen: { survey }, all }) {
      // The local clock counts toward the median, so that with two hosts the wrong clock is the one reported.
      const offsets = [0, ...all.map((each) => each.survey.clockOffset)].sort((a, b) => a - b);
      const middle =
        offsets
          .slice((offsets.length - 1) >> 1, (offsets.length >> 1) + 1)
          .sort((a, b) => Math.abs(a) - Math.abs(b))[0] ?? 0;
      const skew = survey.clockOffset - middle;
      const cause = `its clock is ${Math.abs(skew)} s ${skew > 0 ? "ahead of" : "behind"} the others, so new certificates may not be valid everywhere`;
      return [
        Math.abs(skew) > MOST_SKEW_SECONDS && [cause, "set the clock, and sync all machines with one time server"],
      ];
    },
  }),
  selinux: hostCheck({
    probes: { selinux: selinuxState },
    verdict({ seen, selinux }) {
      if (!isNode(seen) || !selinux || !(selinux.enforcing || selinux.enforcingAtBoot)) return [];
      const state = selinux.enforcing ? "is enforcing" : "will be enforcing after a reboot";
      if (!selinux.knowsContainers)
        return [
          !willInstall(/^(container-selinux|selinux-policy)/, seen) && [
            `SELinux ${state}, and the loaded policy knows no containers`,
            `install ${systemOf(seen.survey)?.containerPolicy ?? "its policy for containers"}, or list it under carry.packages`,
          ],
        ];
      return [
        isJoined(seen.survey) &&
          !usesSelinux(seen.survey) && [
            `SELinux ${state}, but this node was set up without it, so Airlock does not have its pods confined`,
            REJOIN,
            "uncertain",
          ],
      ];
    },
  }),
};
