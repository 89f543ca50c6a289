import { lines, type Script, sh } from "../base";
import type { Shell } from "../ssh/shell";

/** `closed` means connection refused, by the machine or by a firewall that rejects. */
export type Reach = "open" | "closed" | "blocked" | "no route" | "no such name";

const SECONDS = 2;
const OUTCOMES: [RegExp, Reach][] = [
  [/^0 /, "open"],
  [/refused/, "closed"],
  [/^124 |No route to host|Permission denied|not permitted/, "blocked"],
  [/Network is unreachable/, "no route"],
  [/name resolution|not known|No address/i, "no such name"],
];

/** Tries each `host:port` or `host:port/udp` from a machine, all at once. One with no bash gives no answer. */
export async function reachFrom(connection: Shell, places: string[]): Promise<Map<string, Reach>> {
  if (places.length === 0) return new Map();
  const attempt = (place: string, index: number): Script => {
    const [, host, port, udp] = /^\[?(.*?)\]?:(\d+)(\/udp)?$/.exec(place) ?? [];
    // A closed UDP port refuses the packet, and the next read learns of that.
    const probe = udp ? 'exec 3<> "$0" && echo >&3 && read -r _ <&3' : ': < "$0"';
    const path = `/dev/${udp ? "udp" : "tcp"}/${host}/${port}`;
    return sh`{ said=$(timeout ${SECONDS} bash -c ${probe} ${path} 2>&1); echo ${index} $? $said .; } &`;
  };
  const { stdout } = await connection.attempt(lines(sh`set +e -f`, places.map(attempt), sh`wait`));
  return new Map(
    [...stdout.matchAll(/^(\d+) (.*)$/gm)].flatMap(([, index, said = ""]) => {
      const outcome = OUTCOMES.find(([pattern]) => pattern.test(said))?.[1];
      return outcome ? [[places[Number(index)] ?? "", outcome]] : [];
    }),
  );
}

export function openPortFix(place: string): string {
  const [number, protocol = "tcp"] = place.split(":").at(-1)?.split("/") ?? [];
  const port = `${number}/${protocol}`;
  return `open ${protocol.toUpperCase()} port ${number} there and in any firewall between, as with \`firewall-cmd --permanent --add-port=${port} && firewall-cmd --reload\` or \`ufw allow ${port}\`; firewall.open: true does that on the nodes`;
}
