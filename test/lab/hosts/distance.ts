import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { cached } from "../cache";
import { exitCode, must } from "../command";
import type { Lab } from "../lab";

const SOURCE = join(__dirname, "delay.go");
const FAR_ADDRESS = "10.77.0.2";

/** While `work` runs, a round trip from the operator side to any host takes this long. The hosts stay near each other. */
export async function atDistance<T>(
  lab: Lab,
  milliseconds: number,
  work: () => Promise<T>,
  { megabits = 0 } = {},
): Promise<T> {
  const built = await cached("delay", readFileSync(SOURCE, "utf8"), (folder) =>
    must(["go", "build", "-o", join(folder, "delay"), SOURCE], { cwd: folder, env: { CGO_ENABLED: "0" } }),
  );
  const cable = lab.spawn([join(built, "delay"), String(milliseconds / 2), String(megabits), "far0", "far1"], {
    stdio: ["ignore", "pipe", "inherit"],
  });
  const ended = exitCode(cable);
  try {
    await Promise.race([ended, cable.stdout && once(cable.stdout, "data")]);
    // The bridge would otherwise answer for the far address, and the way back would be short.
    await lab.must(["sh", "-c", "echo 1 > /proc/sys/net/ipv4/conf/lab0/arp_ignore"]);
    const commands = [
      "link set far0 address 02:00:0a:4d:00:02 txqueuelen 20000 up",
      "link set far1 master lab0 txqueuelen 20000 up",
      `address add ${FAR_ADDRESS}/32 dev far0`,
      ...[0, 128].map((half) => `route add 10.77.0.${half}/25 dev far0 src ${FAR_ADDRESS}`),
    ];
    await lab.must(["ip", "-batch", "-"], { input: `${commands.join("\n")}\n` });
    return await work();
  } finally {
    cable.kill();
    await ended;
  }
}
