import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { targetOf } from "../../../src/ssh/target";
import { scratchFolder } from "../../support/cluster-file";
import { fc } from "../../support/property";

// `ssh -G` prints its settings and dials nothing.

test("a host gets the settings that ssh -G prints", () => {
  const folder = scratchFolder();
  const [file, included] = [join(folder, "config"), join(folder, "more.conf")];
  writeFileSync(included, "Port 2200\nHost b\n  User included\n");
  const head = fc.constantFrom(
    "Host a",
    "host b a",
    "Host *",
    "Host * !a",
    "Host=?",
    "Match host real.test",
    "Match originalhost a,b user ops",
    "Match all",
    "Match !host a",
  );
  const line = fc.constantFrom(
    "User ops",
    "user = root",
    'USER "two"',
    "Port 2222",
    "port\t23",
    "HostName real.test",
    "Hostname %h.site.test",
    "ConnectTimeout 7",
    'IdentityFile "/keys/a b"',
    "IdentityFile /keys/c",
    "HostKeyAlias alias",
    "UserKnownHostsFile /k/one /k/two",
    "# Port 1",
    "",
    "Port 24 # why",
    `Include ${folder}/*.conf`,
  );
  fc.assert(
    fc.property(
      fc.array(fc.oneof(head, line, line), { minLength: 4, maxLength: 14 }),
      fc.constantFrom("a", "b", "cc"),
      fc.constantFrom("\n", "\r\n"),
      (lines, alias, end) => {
        writeFileSync(
          file,
          [...lines, "Host *", "User last", "IdentityFile /keys/last", "ConnectTimeout 9", ""].join(end),
        );
        const printed = execFileSync("ssh", ["-G", "-T", "-F", file, alias], { encoding: "utf8" });
        const all = (key: string) => [...printed.matchAll(new RegExp(`^${key} (.*)$`, "gm"))].map(([, value]) => value);
        const { host, port, user, seconds, usualKeys, keyAlias } = targetOf({
          name: alias,
          address: alias,
          ssh: { configFile: file },
        });
        expect([host, String(port), user, String(seconds), [...new Set(usualKeys)], keyAlias]).toEqual([
          ...["hostname", "port", "user", "connecttimeout"].map((key) => all(key)[0]),
          all("identityfile"),
          all("hostkeyalias")[0],
        ]);
      },
    ),
    { numRuns: 150 },
  );
});

test("the spec wins over the config, a jump host gets no password, and a circle of jumps is refused", () => {
  const configFile = join(scratchFolder(), "config");
  const target = (text: string, ssh = {}) => {
    writeFileSync(configFile, `\ufeff${text}`, "utf16le");
    return targetOf({ name: "w1", address: "w1", ssh: { configFile, ...ssh } });
  };
  const found = target("Host w1\r\n User a\r\n ProxyJump x@one:2,[fd00::1]:3\r\n", { user: "b", password: "secret" });
  expect(found).toMatchObject({
    user: "b",
    through: { host: "fd00::1", port: 3, password: undefined, through: { host: "one", user: "x", port: 2 } },
  });
  expect(target("ProxyCommand sh -c \"nc %h  %p\" 'é'\r\n").through).toBe("sh -c \"nc w1  22\" 'é'");
  expect(target('Match !exec "true"\n Port 1\n').port).toBe(22);
  expect(() => target("Host w1 b\n ProxyJump c\nHost c\n ProxyJump b\n")).toThrow(/more than 8 jump hosts/);
  expect(() => target("ProxyCommand nc %h %p\n", { host: "a;b" })).toThrow(/cannot be used in a ProxyCommand/);
});
