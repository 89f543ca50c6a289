import { Failure } from "../spec/failure";
import type { Survey } from "./survey";
import { HOST_TOOLS, NODE_TOOLS } from "./survey-script";

interface Expected {
  name: string;
  address: string;
  architecture: string;
}

function failing(name: string, checks: [failed: boolean, what: string, cause: string, fix: string][]): Failure[] {
  return checks.filter(([failed]) => failed).map(([, what, cause, fix]) => new Failure(`${name}: ${what}`, cause, fix));
}

/** What any machine needs before Airlock changes it. All checks run, so that one report lists every problem. */
export function checkHost(
  { name, address, architecture }: Expected,
  survey: Survey,
  tools: string[] = HOST_TOOLS,
): Failure[] {
  const missing = tools.filter((tool) => !survey.tools.includes(tool));
  return failing(name, [
    [
      !survey.present.includes("/run/systemd/system"),
      "systemd is not running",
      "Airlock installs systemd units",
      "use a host that boots with systemd",
    ],
    [
      missing.length > 0,
      "tools are missing",
      `it has no ${missing.join(", ")}`,
      "install them from the system's own packages",
    ],
    [
      survey.architecture !== architecture,
      "the architecture differs",
      `the machine is ${survey.architecture}, and the spec says ${architecture}`,
      "set the machine's architecture in the spec, and make the bundle again",
    ],
    [
      survey.tools.includes("ip") && !survey.addresses.includes(address),
      `${address} is not this machine's own address`,
      `it has ${survey.addresses.join(", ")}`,
      "put one of those under address, and what to dial under ssh.host",
    ],
  ]);
}

/** kubeadm's preflight checks follow these, at init and join. */
export function checkNode(expected: Expected, survey: Survey): Failure[] {
  return [
    ...checkHost(expected, survey, [...HOST_TOOLS, ...NODE_TOOLS]),
    ...failing(expected.name, [
      [
        !survey.present.includes("/etc/resolv.conf"),
        "/etc/resolv.conf is missing",
        "the kubelet starts no pod without it",
        "create it; it may be empty",
      ],
    ]),
  ];
}
