import { lines, sh } from "../render/shell";
import type { Shell } from "../ssh/shell";

/** `closed` was refused at once, which shows that the way there is free. */
export type Reach = "open" | "closed" | "blocked" | "no route" | "no such name";

const SECONDS = 2;
const OUTCOMES: [RegExp, Reach][] = [
  [/^0 /, "open"],
  [/refused/, "closed"],
  [/^124 |No route to host|Permission denied|not permitted/, "blocked"],
  [/Network is unreachable/, "no route"],
  [/name resolution|not known|No address/i, "no such name"],
];

/** Tries each `host:port` from a machine, all at once. One with no bash gives no answer. */
export async function reachFrom(connection: Shell, places: string[]): Promise<Map<string, Reach>> {
  if (places.length === 0) return new Map();
  const attempt = (place: string, index: number): ReturnType<typeof sh> => {
    const path = `/dev/tcp/${place.replace(/^\[?(.*?)\]?:(\d+)$/, "$1/$2")}`;
    return sh`{ said=$(timeout ${SECONDS} bash -c ': < "$0"' ${path} 2>&1); echo ${index} $? $said .; } &`;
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
  const port = place.split(":").at(-1);
  return `open TCP port ${port} there and on the way, as with \`firewall-cmd --permanent --add-port=${port}/tcp\` or \`ufw allow ${port}/tcp\``;
}
