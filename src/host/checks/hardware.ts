import { formatBytes, sh, wordsIn } from "../../base";
import { firstLine, probe } from "../survey/probe";
import type { Survey } from "../survey/survey";
import { type Found, type HostChecks, hostCheck, unanswered } from "./check";
import { isNode, type SeenHost } from "./site";

const MIB = 2 ** 20;
/** For a control plane these are kubeadm's own. */
const LEAST = {
  "control-plane": { cpus: 2, memory: 1700 * MIB },
  worker: { cpus: 1, memory: 450 * MIB },
  mirror: { cpus: 1, memory: 200 * MIB },
};
const LEAST_DISK = 2048 * MIB;

export function wrongArchitecture({ architecture, survey }: Pick<SeenHost, "architecture" | "survey">): Found {
  const cause = `the machine is ${survey.architecture}, and the spec says ${architecture}`;
  const fix = "set the machine's architecture in the spec, and make the bundle again";
  return survey.architecture !== architecture && [cause, fix];
}

const productId = probe("product", firstLine("/sys/class/dmi/id/product_uuid"), String);

export const hardwareChecks: HostChecks = {
  architecture: hostCheck({ verdict: ({ seen }) => [wrongArchitecture(seen)] }),
  cpu: hostCheck({
    probes: { cpus: probe("cpus", sh`nproc`, Number) },
    verdict: ({ seen: { role }, cpus }) => [
      !cpus && unanswered("its number of CPUs", "nproc"),
      cpus > 0 && cpus < LEAST[role].cpus && [`it has ${cpus} CPU`, `give a ${role} ${LEAST[role].cpus} or more CPUs`],
    ],
  }),
  memory: hostCheck({
    probes: { bytes: probe("memory", sh`read -r _ line _ < /proc/meminfo; echo "$line"`, (kib) => Number(kib) * 1024) },
    verdict: ({ seen: { role }, bytes }) => [
      !bytes && unanswered("its memory", "cat /proc/meminfo"),
      bytes > 0 &&
        bytes < LEAST[role].memory && [
          `it has ${formatBytes(bytes)} of memory`,
          `give a ${role} ${formatBytes(LEAST[role].memory)}`,
        ],
    ],
  }),
  disk: hostCheck({
    probes: {
      free: probe("disk", sh`stat -f -c '%a %S' /var/lib`, (text) => {
        const [blocks = 0, blockSize = 0] = wordsIn(text).map(Number);
        return blockSize > 0 ? blocks * blockSize : undefined;
      }),
    },
    verdict: ({ free }) => [
      free === undefined
        ? unanswered("the free space in /var/lib", "stat -f /var/lib")
        : free < LEAST_DISK && [`/var/lib has ${formatBytes(free)} free`, `free at least ${formatBytes(LEAST_DISK)}`],
    ],
  }),
  identity: hostCheck({
    probes: { productId },
    verdict({ seen, all }) {
      if (!isNode(seen)) return [];
      const { host, survey } = seen;
      const same = (id: (survey: Survey) => string): string =>
        all
          .filter((other) => id(other.survey) === id(survey) && id(survey) !== "")
          .filter((other) => other.host.address !== host.address && isNode(other))
          .map((other) => other.host.name)
          .join(", ");
      const machine = same(({ machineId }) => machineId);
      const product = machine && same(productId.of);
      return [
        machine !== "" && [
          `its /etc/machine-id is also that of ${machine}`,
          "on a clone, empty that file and run systemd-machine-id-setup; or correct the address",
        ],
        // Containers on one machine share the product id and have machine ids of their own.
        product !== "" && [`its product UUID is also that of ${product}`, "give the virtual machine a new one"],
      ];
    },
  }),
};
