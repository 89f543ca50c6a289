import { addressesOf, contains, isInNoProxy, isRange, sh, wordsIn } from "../../base";
import { urlsOf } from "../../runtime/driver";
import { probe } from "../survey/probe";
import { type Found, type HostChecks, hostCheck } from "./check";
import { isBuilt, isNode, type SeenHost } from "./site";

export const PORTS = { "control-plane": [6443, 2379, 2380, 10250, 10257, 10259], worker: [10250], mirror: [] };

export function foreignAddress({
  host,
  secondAddress,
  survey: { tools, addresses },
}: Pick<SeenHost, "host" | "secondAddress" | "survey">): Found {
  const foreign = addressesOf({ address: host.address, secondAddress }).find((each) => !addresses.includes(each));
  const cause = `${foreign} is not this machine's own address; it has ${addresses.join(", ")}`;
  return (
    tools.includes("ip") &&
    foreign !== undefined && [cause, "put one of those in the spec, and the address for SSH under ssh.host"]
  );
}

/** The kernel walks its whole table of connections to print those files, so `ss` is tried first. */
export const listeningPorts = probe("ports", sh`ss -Hltn || grep -h ' 0A ' /proc/net/tcp /proc/net/tcp6`, (text) =>
  [...text.matchAll(/^LISTEN +\d+ +\d+ +\S+:(\d+) |^ *\d+: \w+:(\w{4}) /gm)].map(([, port, hex]) =>
    Number(port ?? `0x${hex}`),
  ),
);

/** The runtime's proxy variables, or else systemd's, by upper-case name. The survey sets `$runtime` to its PID. */
const proxyVariables = probe(
  "proxy",
  sh`{ tr '\0' '\n' < "/proc/\${runtime-0}/environ" || systemctl show-environment; } | grep -i '^[a-z]*_proxy='`,
  (text) =>
    new Map([...text.matchAll(/^(\w+)=(.*)$/gm)].map(([, name = "", value = ""]) => [name.toUpperCase(), value])),
);

export const networkChecks: HostChecks = {
  address: hostCheck({ verdict: ({ seen }) => [foreignAddress(seen)] }),
  ports: hostCheck({
    probes: { listeningPorts },
    verdict({ seen, site, listeningPorts }) {
      const needed = seen.role === "mirror" ? (site.mirror?.ports ?? []) : PORTS[seen.role];
      const taken = isBuilt(seen) ? [] : needed.filter((port) => listeningPorts.includes(port));
      return [
        taken.length > 0 && [`something listens on port ${taken.join(", ")}`, "find it with `ss -ltnp`, and stop it"],
      ];
    },
  }),
  resolver: hostCheck({
    probes: {
      nameservers: probe(
        "resolver",
        sh`while read -r word line; do [ "$word" != nameserver ] || echo "$line"; done < /etc/resolv.conf`,
        wordsIn,
      ),
    },
    verdict({ seen, site, nameservers }) {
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
  }),
  proxy: hostCheck({
    probes: { variables: proxyVariables },
    verdict({ seen: { runtime }, site: { mirror }, variables }) {
      const urls = urlsOf(mirror).map((each) => new URL(each));
      const name = urls[0]?.protocol === "http:" ? "HTTP_PROXY" : "HTTPS_PROXY";
      if (!runtime || runtime.hasProxy || !variables.get(name)) return [];
      return urls
        .filter((url) => !isInNoProxy(url, variables.get("NO_PROXY") ?? ""))
        .map((url) => [
          `its runtime has ${name} from systemd, and would send pulls from ${url.host} there`,
          `add ${url.hostname} to its NO_PROXY, or set runtime.proxy`,
        ]);
    },
  }),
  endpoint: hostCheck({
    verdict({ seen, site: { virtualAddress } }) {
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
  }),
};
