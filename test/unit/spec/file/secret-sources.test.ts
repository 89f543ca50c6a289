import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { stringify } from "yaml";
import { Secrets } from "../../../../src/base/secrets";
import { loadClusterFile } from "../../../../src/spec/file/cluster-file";
import { airlock, clusterFile, scratchFolder, smallCluster } from "../../../support/cluster-file";
import { awkwardText, fc } from "../../../support/property";

afterEach(() => vi.unstubAllEnvs());

const fileWith = (text: string, folder?: string) => clusterFile(stringify(smallCluster) + text, folder);
const vault = (config = {}) => ({ secrets: new Secrets(), config: (key: string) => config[key] });
const ALL = `ssh: { password: !env AIRLOCK_TEST_SECRET, sudoPassword: !file ./sudo }
addons: [{ name: a, chart: a, values: { db: [!config db] } }]\n`;

test("secrets come from the environment, a file as an editor saves it, and the config", () => {
  const folder = scratchFolder();
  writeFileSync(join(folder, "sudo"), "\uFEFF from a file\r\n\r\n");
  vi.stubEnv("AIRLOCK_TEST_SECRET", "from the shell");
  const given = vault({ db: "from the config" });
  const { ssh, addons } = loadClusterFile(fileWith(ALL, folder), given);
  expect([ssh, addons[0].values]).toEqual([
    { password: "from the shell", sudoPassword: " from a file" },
    { db: ["from the config"] },
  ]);
  expect(given.secrets.redact("it is from the config")).toBe("it is [secret]");
});

test("a secret's text is never read as YAML", () => {
  const file = fileWith("ssh: { password: !config p }\n");
  fc.assert(
    fc.property(awkwardText.filter(Boolean), (p) => {
      expect(loadClusterFile(file, vault({ p })).ssh.password).toBe(p);
    }),
    { numRuns: 50 },
  );
});

test("every secret that is missing or out of place is named with its line", () => {
  expect(() => loadClusterFile(fileWith(`${ALL}endpoint: !env HOME\n`), vault())).toThrow(
    /4 problems:\s+ssh.password \(line 9\): .*AIRLOCK_TEST_SECRET is not set\s+ssh.sudoPassword .*no such file\s+addons.* \(line 10\): .*pulumi config set --secret db`\s+endpoint \(line 11\): !env is for passwords/,
  );
});

test("airlock plan needs none of them", async () => {
  const text =
    "ssh: { password: !config p }\napiServer: { encryptionKeys: [{ name: a, secretKey: !file none }] }\nruntime: { proxy: { url: !env NONE } }\n";
  expect(await airlock("plan", fileWith(text))).toMatchObject({ code: 0, stderr: "" });
});
