import { execFileSync } from "node:child_process";
import { chmodSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { userInfo } from "node:os";
import { dirname, join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import type { SshOptions } from "../../../src/spec/schema/cluster";
import { targetOf } from "../../../src/ssh/target";
import { must } from "../../lab/command";
import { scratchFolder } from "../../support/cluster-file";
import { fc } from "../../support/property";

// Nothing here dials: `targetOf` and `ssh -G` only read settings.

afterEach(() => void vi.unstubAllEnvs());

/** A new `HOME` with these files in its `.ssh`. */
function home(files: Record<string, string | Buffer>): string {
  const folder = join(scratchFolder(), "Jo Doe");
  mkdirSync(folder);
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, ".ssh", name)), { recursive: true });
    writeFileSync(join(folder, ".ssh", name), content, { mode: 0o600 });
  }
  vi.stubEnv("HOME", folder);
  return folder;
}

const target = (ssh: SshOptions = {}, address = "w1") => targetOf({ name: "w1", address, ssh });

function under(config: string | Buffer, ssh: SshOptions = {}) {
  home({ config });
  return target(ssh);
}

test("a host gets the settings that ssh -G prints, whatever the file's encoding", async () => {
  const folder = scratchFolder();
  const [clean, saved] = [join(folder, "clean"), join(folder, "saved")];
  writeFileSync(join(folder, "more.conf"), "Port 2200\nHost b\n  User included\n");
  const head = fc.constantFrom(
    ...["Host a", "host b a", "Host *", "Host * !a", "Host real.test", "Match host real.test", "Match all"],
    ...[
      "Match originalhost a,b user ops",
      "Match !host a",
      "Match final",
      "Match canonical",
      'Match exec "test %n = b"',
    ],
  );
  const line = fc.constantFrom(
    ...["User ops", `user = ${userInfo().username}`, "Port 2222", "HostName real.test", "Hostname %h.site.test"],
    ...["ConnectTimeout 1m5s", 'IdentityFile "/keys/a b"', "IdentityFile /keys/c\\ d", "HostKeyAlias alias"],
    ...["# Port 1", "Port 24 # why", `Include ${folder}/*.conf`],
  );
  const encoded = fc.constantFrom<(text: string) => string | Buffer>(
    (text) => text,
    (text) => text.replaceAll("\n", "\r"),
    (text) => `\ufeff${text.replaceAll("\n", "\r\n")}`,
    (text) => Buffer.from(`\ufeff${text}`, "utf16le"),
  );
  const lines = fc.array(fc.oneof(head, line, line), { minLength: 4, maxLength: 14 });
  await fc.assert(
    fc.asyncProperty(lines, fc.constantFrom("a", "b", "cc"), encoded, async (chosen, alias, encode) => {
      const text = [...chosen, "Match final all", "User last", "IdentityFile /last", "ConnectTimeout 9"].join("\n");
      writeFileSync(clean, text);
      writeFileSync(saved, encode(text));
      const printed = execFileSync("ssh", ["-G", "-T", "-F", clean, alias], { encoding: "utf8" });
      const all = (key: string) => [...printed.matchAll(new RegExp(`^${key} (.*)$`, "gm"))].map(([, value]) => value);
      const { host, port, user, seconds, usualKeys, keyAlias } = await target({ configFile: saved }, alias);
      expect([host, String(port), user, String(seconds), keyAlias, usualKeys]).toEqual([
        ...["hostname", "port", "user", "connecttimeout", "hostkeyalias"].map((key) => all(key)[0]),
        all("identityfile"),
      ]);
    }),
    { numRuns: 40 },
  );
});

test("Include finds files in folders below HOME, and an escaped space belongs to its word", async () => {
  home({
    config: "Include plants/*/hosts\nIdentityAgent /run/Pass\\ Safe/socket\nConnectTimeout 2m",
    "plants/east/hosts": "Host w1\n HostName 198.51.100.7\n User fitter\n ProxyJump door.test:2200\n",
  });
  expect(await target()).toMatchObject({
    ...{ host: "198.51.100.7", user: "fitter", usualAgent: "/run/Pass Safe/socket", seconds: 120 },
    through: { host: "door.test", port: 2200 },
  });
});

test("Match final yields to a later Host, and Match sees the spec's user and port", async () => {
  expect((await under("Match final all\n Port 1\nHost w1\n Port 2\n")).port).toBe(2);
  const config = 'Match user fitter exec "test %p = 7"\n HostName other.test\n';
  expect((await under(config, { user: "fitter", port: 7 })).host).toBe("other.test");
  expect((await under(config, { user: "fitter" })).host).toBe("w1");
});

test("~ means HOME, a path that is spelled out stays, and a list keeps the spaces in its names", async () => {
  const files = async (config: string) => (await under(`${config}\nGlobalKnownHostsFile /all`)).knownHostsFiles;
  const spelled = join(userInfo().homedir, "hosts");
  expect(await files("")).toEqual(["~/.ssh/known_hosts", "~/.ssh/known_hosts2", "/all"]);
  expect(await files('UserKnownHostsFile "~/my hosts" "/srv/a b/%h"')).toEqual(["~/my hosts", "/srv/a b/w1", "/all"]);
  expect(await files(`UserKnownHostsFile "${spelled}"`)).toEqual([spelled, "/all"]);
  expect(await files("UserKnownHostsFile /absent package.json")).toEqual(["/absent", "package.json", "/all"]);
  expect((await under("IdentityAgent ~/agent")).usualAgent).toBe("~/agent");
});

test("tokens in a key's path stand for what ssh puts in their place", async () => {
  const path = "/k/%C-%h-%i-%k-%L-%l-%n-%p-%r-%u-%%";
  const configFile = join(scratchFolder(), "config");
  writeFileSync(configFile, `HostName real.test\nUser ops\nPort 23\nIdentityFile ${path}\nControlPath ${path}\n`);
  const printed = await must(["ssh", "-G", "-F", configFile, "w1"]);
  expect((await target({ configFile })).usualKeys).toEqual([/^controlpath (.*)$/m.exec(printed)?.[1]]);
});

test("the spec wins over the config, a jump host gets no password, and a circle of jumps is refused", async () => {
  const found = await under("Host w1\r\n User a\r\n ProxyJump x@one:2,[fd00::1]:3\r\n", {
    user: "b",
    password: "secret",
  });
  expect(found).toMatchObject({
    user: "b",
    through: { host: "fd00::1", port: 3, password: undefined, through: { host: "one", user: "x", port: 2 } },
  });
  expect((await under("ProxyJump w1", { jump: [] })).through).toBeUndefined();
  expect((await under("Host w1\nProxyCommand nc %h %p", { jump: ["door"] })).through).toMatchObject({ host: "door" });
  expect((await under("ProxyCommand sh -c \"nc %h  %p\" 'é'\r\n")).through).toBe("sh -c \"nc w1  22\" 'é'");
  await expect(under("Host w1 b\n ProxyJump c\nHost c\n ProxyJump b\n")).rejects.toThrow(/more than 8 jump hosts/);
  await expect(under("ProxyCommand nc %h %p\n", { host: "a*b" })).rejects.toThrow(/cannot be used in a ProxyCommand/);
  for (const ssh of [{ host: "a;b" }, { host: "-oPort=1" }, { user: "$(id)" }])
    await expect(under("", ssh)).rejects.toThrow(/cannot be given to ssh/);
});

test("a config that ssh refuses is named with its line, and nothing of its commands is quoted", async () => {
  const folder = home({ config: 'Match exec "true canary"\nPrt 22\n' });
  const { message } = await target().catch((error) => error);
  expect(message).toContain(`${folder}/.ssh/config: line 2: Bad configuration option: prt`);
  expect(message).not.toContain("canary");

  home({ config: "Include more", more: "\ufeffPort 2\r\n" });
  await expect(target()).rejects.toThrow(/more: line 1[\s\S]*fix: +save that file as UTF-8 with no byte order mark/);
  chmodSync(join(home({ config: "Include open", open: "Port 2" }), ".ssh/open"), 0o666);
  await expect(target()).rejects.toThrow(/permissions on .*open[\s\S]*chmod 600/);
  await expect(under("ProxyCommand nc -F %h %p\nProxyUseFdpass yes")).rejects.toThrow(/not support ProxyUseFdpass/);
  home({ config: "Port 2" });
  vi.stubEnv("TMPDIR", "/absent");
  await expect(target()).rejects.toThrow(/cannot make a copy[\s\S]*set TMPDIR/);
  await expect(target({ configFile: "/absent" })).rejects.toThrow(/no such file\s+fix: +correct ssh.configFile/);
});

test("a machine with no ssh works without a config, and is told when it has one", async () => {
  vi.stubEnv("PATH", scratchFolder());
  const plain = { host: "w1", port: 22, user: "root", through: undefined };
  home({});
  expect(await target()).toMatchObject(plain);
  expect(await under("# nothing yet\n")).toMatchObject(plain);
  await expect(under("Port 2")).rejects.toThrow(
    /is not on PATH\s+fix: +install the OpenSSH client, or set ssh.configFile/,
  );
  expect(await under("Port 2", { configFile: "none" })).toMatchObject(plain);
});

test("the jump host of many machines is looked up once", async () => {
  const log = join(scratchFolder(), "log");
  home({ config: `Match exec "echo %n >> ${log}"\nHost w*\n ProxyJump door\nHost *\n User ops\n` });
  await Promise.all(Array.from({ length: 20 }, (_, index) => target({}, `w${index}`)));
  const asked = readFileSync(log, "utf8").trim().split("\n");
  // A system's config may make ssh read each file twice.
  expect(asked.filter((name) => name === "door").length).toBe(asked.filter((name) => name === "w7").length);
  expect(new Set(asked).size).toBe(21);
});

test("hosts that are asked together each get what ssh -G prints for them, whether or not one answer serves all", async () => {
  const folder = scratchFolder();
  const line = fc.constantFrom(
    ...["Host *", "Host=*", "Host 192.0.2.2", "Host * !192.0.2.2", "Host *.2", "\tHOST 192.0.2.1", "# Host 192.0.2.2"],
    ...["Match all", "Match final all", "Match host 192.0.2.2", "Port 2222", "Port 2200", "HostKeyAlias shared"],
    ...["HostName 192.0.2.1", '"HostName" 192.0.2.1', "UserKnownHostsFile /known/%h", `Include ${folder}/own.conf`],
  );
  writeFileSync(join(folder, "own.conf"), "Host 192.0.2.2\nPort 23\n", { mode: 0o600 });
  const addresses = ["192.0.2.1", "192.0.2.2"];
  const ssh = { configFile: join(folder, "config"), user: "ops" };
  const printed = (address: string) =>
    ["hostname", "port", "userknownhostsfile"].map((key) => {
      const all = execFileSync("ssh", ["-G", "-T", "-F", ssh.configFile, address], { encoding: "utf8" });
      return new RegExp(`^${key} (\\S+)`, "m").exec(all)?.[1];
    });
  await fc.assert(
    fc.asyncProperty(fc.array(line, { maxLength: 3 }), async (lines) => {
      writeFileSync(ssh.configFile, `${lines.join("\n")}\n`);
      const targets = await Promise.all(addresses.map((address) => target(ssh, address)));
      const found = targets.map(({ host, port, knownHostsFiles }) => [host, String(port), knownHostsFiles[0]]);
      expect(found).toEqual(addresses.map(printed));
    }),
    { numRuns: 60 },
  );
});

test("an ssh that does not name the files that it reads is asked for each host", async () => {
  const folder = home({ "own.conf": "Host 192.0.2.2\nPort 23\n" });
  const [real, log] = [execFileSync("sh", ["-c", "command -v ssh"], { encoding: "utf8" }).trim(), join(folder, "log")];
  writeFileSync(join(folder, ".ssh/config"), `Include "${folder}/.ssh/own.conf"\n`);
  writeFileSync(join(folder, "ssh"), `#!/bin/sh\nexec ${real} -E "${log}" "$@"\n`, { mode: 0o755 });
  vi.stubEnv("PATH", `${folder}:${process.env.PATH}`);
  const targets = await Promise.all(["192.0.2.1", "192.0.2.2"].map((address) => target({ user: "ops" }, address)));
  expect(targets.map(({ port }) => port)).toEqual([22, 23]);
});
