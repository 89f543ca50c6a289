import { addressesOf, contains, isAddress, isRange } from "../../base/addresses";
import { Failure } from "../../base/failure";
import { fullName, parseReference } from "../../base/image-reference";
import { traitsOf } from "../../base/kubernetes-versions";
import { formatBytes, listed } from "../../base/text";
import { RUNTIMES } from "../../runtime/drivers";
import type { HostCheck } from "../../spec/schema/cluster";
import { isUnclaimed, membershipOf } from "../membership";
import { compareSwap } from "../os/swap";
import { SYSTEMS, systemOf } from "../os/systems";
import { pendingPackages } from "../programs/system-packages";
import { runtimeProblems } from "../runtime/existing";
import { isCore } from "../runtime/former-mirrors";
import { usesSelinux } from "../runtime/generation";
import { HOST_TOOLS, NODE_TOOLS } from "../survey/script";
import type { Survey } from "../survey/survey";
import { checkFirewall, checkPodNetwork, checkRoutes } from "./network";
import { type Found, type HostCheckFn, type HostProblem, isBuilt, isNode, type SeenHost, type Site } from "./site";

// Each check is a pure function of the surveys. All of them run, so that one report lists every problem.

type Basics = Pick<SeenHost, "host" | "secondAddress" | "architecture" | "survey">;

const MIB = 2 ** 20;
/** For a control plane these are kubeadm's own. */
const LEAST = {
  "control-plane": { cpus: 2, memory: 1700 * MIB },
  worker: { cpus: 1, memory: 450 * MIB },
  mirror: { cpus: 1, memory: 200 * MIB },
};
const LEAST_DISK = 2048 * MIB;
const MOST_SKEW_SECONDS = 30;
const PORTS = { "control-plane": [6443, 2379, 2380, 10250, 10257, 10259], worker: [10250], mirror: [] };

/** Whether the bundle is about to install such a package. */
const isComing = (pattern: RegExp, { packages, survey }: SeenHost): boolean =>
  pendingPackages(packages, survey).some(({ name }) => pattern.test(name));

function lackingTools(survey: Survey, tools: string[]): Found {
  const missing = tools.filter((tool) => !survey.tools.includes(tool));
  const system = systemOf(survey.facts.release);
  const packages = [...new Set(missing.map((tool) => system?.packages[tool] ?? tool))].join(", ");
  return (
    missing.length > 0 && [
      `it has no ${missing.join(", ")}`,
      `install ${packages}, or list the files under carry.packages`,
    ]
  );
}

function wrongArchitecture({ architecture, survey }: Basics): Found {
  const fix = "set the machine's architecture in the spec, and make the bundle again";
  return (
    survey.architecture !== architecture && [
      `the machine is ${survey.architecture}, and the spec says ${architecture}`,
      fix,
    ]
  );
}

function foreignAddress({ host, secondAddress, survey: { tools, addresses } }: Basics): Found {
  const foreign = addressesOf({ address: host.address, secondAddress }).find((each) => !addresses.includes(each));
  const cause = `${foreign} is not this machine's own address; it has ${addresses.join(", ")}`;
  return (
    tools.includes("ip") &&
    foreign !== undefined && [cause, "put one of those in the spec, and what to dial under ssh.host"]
  );
}

function noSystemd({ survey }: Basics): Found {
  return (
    !survey.present.includes("/run/systemd/system") && ["systemd is not running", "use a host that boots with systemd"]
  );
}

/** As Go reads NO_PROXY. */
export function isExempt(host: string, list: string): boolean {
  return list.split(",").some((given) => {
    const entry = given.trim().toLowerCase().replace(/:\d+$/, "");
    if (isRange(entry)) return isAddress(host) && contains(entry, host);
    return entry === "*" || entry === host || (entry !== "" && host.endsWith(`.${entry.replace(/^\*?\./, "")}`));
  });
}

function twins({ host, survey }: SeenHost, all: SeenHost[]): Found[] {
  const others = all.filter((other) => other.host.address !== host.address && isNode(other));
  const same = (id: (survey: Survey) => string): string =>
    others
      .filter((other) => id(survey) && id(other.survey) === id(survey))
      .map((other) => other.host.name)
      .join(", ");
  const [machine, product] = [same(({ machineId }) => machineId), same(({ facts }) => facts.productId)];
  return [
    machine !== "" && [
      `its /etc/machine-id is also that of ${machine}`,
      "on a clone, empty that file and run systemd-machine-id-setup; or correct the address",
    ],
    // Containers on one machine share the product id and have machine ids of their own.
    machine !== "" &&
      product !== "" && [`its product UUID is also that of ${product}`, "give the virtual machine a new one"],
  ];
}

const CHECKS: Partial<Record<HostCheck, HostCheckFn>> = {
  os(seen) {
    const { release } = seen.survey.facts;
    const system = systemOf(release);
    const oldest = system?.oldest[release.id] ?? 0;
    return [
      noSystemd(seen),
      !system && [`it runs ${release.id || "an unknown system"}`, `use ${SYSTEMS.map(({ name }) => name).join(", ")}`],
      Number.parseInt(release.version, 10) < oldest && [
        `it runs ${release.id} ${release.version}`,
        `use ${oldest} or later`,
      ],
    ];
  },
  kernel(seen) {
    const { kernel, lackingModules, release } = seen.survey.facts;
    const [major = 0, minor = 0] = kernel.split(".").map(Number);
    const modules = systemOf(release)?.modules.replaceAll("KERNEL", kernel) ?? "the kernel's other modules";
    if (!isNode(seen)) return [];
    return [
      major * 1000 + minor < 4018 && [`its kernel is ${kernel}`, "use 4.18 or later"],
      lackingModules.length > 0 &&
        !isComing(/^(kernel|linux)-/, seen) && [
          `its kernel lacks the modules ${lackingModules.join(", ")}`,
          `install ${modules}, or list it under carry.packages`,
        ],
    ];
  },
  cgroups: (seen, site) => [
    isNode(seen) &&
      seen.survey.facts.cgroupVersion === 1 &&
      !traitsOf(site.kubernetesVersion).takesCgroupV1 &&
      !site.allowCgroupV1 && [
        `it has cgroup v1, which Kubernetes ${site.kubernetesVersion} refuses`,
        "boot it with systemd.unified_cgroup_hierarchy=1, or set allowCgroupV1: true",
      ],
  ],
  architecture: (seen) => [wrongArchitecture(seen)],
  address: (seen) => [foreignAddress(seen)],
  cpu: ({ role, survey: { facts } }) => [
    facts.cpus < LEAST[role].cpus && [`it has ${facts.cpus} CPU`, `give a ${role} ${LEAST[role].cpus}`],
  ],
  memory: ({ role, survey: { facts } }) => [
    facts.memoryBytes < LEAST[role].memory && [
      `it has ${formatBytes(facts.memoryBytes)} of memory`,
      `give a ${role} ${formatBytes(LEAST[role].memory)}`,
    ],
  ],
  disk: ({ survey: { facts } }) => [
    facts.freeBytes < LEAST_DISK && [
      `/var/lib has ${formatBytes(facts.freeBytes)} free`,
      `free at least ${formatBytes(LEAST_DISK)}`,
    ],
  ],
  ports(seen, site) {
    const needed = seen.role === "mirror" ? (site.mirror?.ports ?? []) : PORTS[seen.role];
    const taken = isBuilt(seen) ? [] : needed.filter((port) => seen.survey.facts.ports.includes(port));
    return [
      taken.length > 0 && [`something listens on port ${taken.join(", ")}`, "find it with `ss -ltnp`, and stop it"],
    ];
  },
  swap: (seen, site) =>
    (isNode(seen) && !site.swapAllowed ? compareSwap("", seen.survey) : []).map(({ subject }) => [
      `${subject} is on`,
      "pulumi up turns it off",
    ]),
  tools(seen, site) {
    const tools = [
      ...(isNode(seen)
        ? NODE_TOOLS.filter((tool) => tool !== "conntrack" || traitsOf(site.kubernetesVersion).needsConntrack)
        : []),
      ...(seen.runtime && !site.mirror ? (RUNTIMES[seen.runtime.kind].images.loader.tools ?? []) : []),
      ...(seen.role === "control-plane" && site.virtualAddress ? ["keepalived"] : []),
    ];
    // The bundle's packages may bring them, and kubeadm looks again afterwards.
    return [
      lackingTools(
        seen.survey,
        pendingPackages(seen.packages, seen.survey).length > 0 ? HOST_TOOLS : [...HOST_TOOLS, ...tools],
      ),
    ];
  },
  clock({ survey }, _site, all) {
    // This machine has a vote, so that of two hosts the right one is named.
    const offsets = [0, ...all.map((each) => each.survey.clockOffset)].sort((a, b) => a - b);
    const middle =
      offsets
        .slice((offsets.length - 1) >> 1, (offsets.length >> 1) + 1)
        .sort((a, b) => Math.abs(a) - Math.abs(b))[0] ?? 0;
    const skew = survey.clockOffset - middle;
    const cause = `its clock is ${Math.abs(skew)} s ${skew > 0 ? "ahead of" : "behind"} the others, so new certificates may not be valid everywhere`;
    return [Math.abs(skew) > MOST_SKEW_SECONDS && [cause, "set it, and give the site one source of time"]];
  },
  identity: (seen, _site, all) => (isNode(seen) ? twins(seen, all) : []),
  routes: checkRoutes,
  network: checkPodNetwork,
  resolver(seen, site) {
    const { nameservers } = seen.survey.facts;
    // Behind systemd-resolved's stub, kubeadm gives the kubelet the file with the real resolvers.
    const loops = nameservers.filter((address) => /^(127\.|::1$)/.test(address) && address !== "127.0.0.53");
    const fix = "name the site's resolvers in dns.upstreams, and no /etc/resolv.conf in dns.corefile";
    if (!isNode(seen)) return [];
    return [
      !seen.survey.present.includes("/etc/resolv.conf") && [
        "/etc/resolv.conf is missing, and the kubelet starts no pod without it",
        "create it; it may be empty",
      ],
      site.usesResolver &&
        nameservers.length === 0 && ["CoreDNS would forward to /etc/resolv.conf, which names no server", fix],
      site.usesResolver &&
        loops.length > 0 && [`CoreDNS would forward to ${loops.join(", ")}, which in its pod is itself`, fix],
    ];
  },
  proxy({ runtime, survey: { facts } }, { mirror }) {
    const url = mirror && new URL(mirror.url);
    const name = url?.protocol === "http:" ? "HTTP_PROXY" : "HTTPS_PROXY";
    if (
      !url ||
      !runtime ||
      runtime.hasProxy ||
      !facts.proxy[name] ||
      isExempt(url.hostname, facts.proxy.NO_PROXY ?? "")
    )
      return [];
    return [
      [
        `its runtime has ${name} from systemd, and would send pulls from ${url.host} there`,
        `add ${url.hostname} to its NO_PROXY, or set runtime.proxy`,
      ],
    ];
  },
  firewall: checkFirewall,
  selinux(seen) {
    const { selinux, release } = seen.survey.facts;
    if (!isNode(seen) || !selinux || !(selinux.enforcing || selinux.enforcingAtBoot)) return [];
    const state = selinux.enforcing ? "is enforcing" : "will be enforcing after a reboot";
    if (!selinux.knowsContainers)
      return [
        !isComing(/^(container-selinux|selinux-policy)/, seen) && [
          `SELinux ${state}, and the loaded policy knows no containers`,
          `install ${systemOf(release)?.containerPolicy ?? "its policy for containers"}, or list it under carry.packages`,
        ],
      ];
    return [
      membershipOf(seen.survey) === "joined" &&
        !usesSelinux(seen.survey) && [
          `SELinux ${state}, but this node was set up without it, so Airlock does not have its pods confined`,
          "remove the node with one pulumi up, and add it with the next",
          "doubt",
        ],
    ];
  },
  endpoint(seen, { virtualAddress }) {
    const onLink = seen.survey.routes.filter(
      (route) => route.includes(` src ${seen.host.address}`) || !route.includes(" src "),
    );
    const holds = (route: string): boolean => {
      const range = route.split(" ")[0] ?? "";
      return isRange(range) && !route.includes(" via ") && contains(range, virtualAddress ?? "");
    };
    return [
      seen.role === "control-plane" &&
        virtualAddress !== undefined &&
        !onLink.some(holds) && [
          `the virtual address ${virtualAddress} is not on its network`,
          "choose one on the segment that all control planes share, or use a load balancer",
        ],
    ];
  },
  workloads({ host, survey }, { pullable }, all) {
    if (!pullable || !isUnclaimed(survey)) return [];
    const known = new Set(pullable.images.map(fullName));
    const containers = all.find((each) => each.survey.cluster)?.survey.cluster?.containers;
    if (!containers) return [["its pods cannot be listed", "see that an API server answers a control plane's kubectl"]];
    const stranded = containers.filter((each) => {
      const name = each.node === host.name && !isCore(each) && fullName(each.image);
      return name && !known.has(name) && !pullable.registries.includes(parseReference(name).host);
    });
    const names = [...new Set(stranded.map(({ image, namespace, pod }) => `${image} (${namespace}/${pod})`))];
    return [
      names.length > 0 && [
        `once adopted, it could not pull ${listed(names)}`,
        "add each to images.extra, or its registry to images.passThrough",
      ],
    ];
  },
  runtime: ({ runtime, survey, packages }) =>
    runtime ? runtimeProblems(runtime, survey, pendingPackages(packages, survey).length > 0) : [],
};

export function checkHosts(site: Site, all: SeenHost[]): HostProblem[] {
  return all.flatMap((seen) =>
    (Object.entries(CHECKS) as [HostCheck, HostCheckFn][]).flatMap(([check, run]) =>
      run(seen, site, all).flatMap((found) =>
        found
          ? {
              node: seen.host.name,
              check,
              cause: found[0],
              fix: found[1],
              repaired: check === "swap",
              isUncertain: found[2] === "doubt",
            }
          : [],
      ),
    ),
  );
}

export function failureOf({ node, check, cause, fix }: HostProblem): Failure {
  return new Failure(`${node}: the host check "${check}" failed`, cause, `${fix}; or waive it in ignoreHostChecks`);
}

/** The least that any resource asks of its own machine, where no cluster's checks have come before it. */
export function checkBasics(basics: Basics, waived: HostCheck[]): Failure[] {
  const all = {
    os: noSystemd(basics),
    tools: lackingTools(basics.survey, HOST_TOOLS),
    architecture: wrongArchitecture(basics),
    address: foreignAddress(basics),
  };
  return (Object.entries(all) as [HostCheck, Found][]).flatMap(([check, found]) =>
    found && !waived.includes(check)
      ? failureOf({ node: basics.host.name, check, cause: found[0], fix: found[1] })
      : [],
  );
}
