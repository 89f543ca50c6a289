import { copyFileSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { afterEach, expect, onTestFinished, test, vi } from "vitest";
import { sh } from "../../src/base";
import type { SshOptions } from "../../src/spec/schema/cluster";
import { Connection } from "../../src/ssh/connection";
import { closeJumps } from "../../src/ssh/jumps";
import { must, run } from "../lab/command";
import { eventually } from "../lab/wait";
import { checkout, scratchFolder } from "../support/cluster-file";
import { makeKey, sshAgent, sshd } from "../support/sshd";

// Logins to a real sshd on loopback, with a real agent, and with the real ssh as the measure.

afterEach(async () => {
  await closeJumps();
  vi.unstubAllEnvs();
});

async function machine(...settings: string[]) {
  const folder = scratchFolder();
  const at = (name: string) => join(folder, name);
  const save = (name: string, text: string) => writeFileSync(at(name), text);
  mkdirSync(at(".ssh"));
  vi.stubEnv("HOME", folder);
  vi.stubEnv("SSH_AUTH_SOCK", "");
  save("shadow", "root:*:::::::\nops:*:::::::\n");
  const server = await sshd(folder, ...settings);
  save("known", `[127.0.0.1]:${server.port} ${server.hostKey}`);
  save("user_cas", await makeKey(at("ca")));
  const configure = (...lines: string[]) =>
    save(".ssh/config", [...lines, "Host *", `Port ${server.port}`, `UserKnownHostsFile ${at("known")}`].join("\n"));
  configure();
  return {
    ...{ ...server, at, save, configure },
    /** Who ran a command, or the error. */
    async logIn(ssh: SshOptions = {}): Promise<string> {
      const connection = new Connection({ name: "w1", address: "127.0.0.1", ssh });
      const outcome = await connection.run("ask", sh`printf %s "$(id -un)"`).catch(({ message }) => message);
      await connection.close();
      return outcome;
    },
    async sshLogsIn(): Promise<boolean> {
      const flags = ["-F", at(".ssh/config"), "-o", "BatchMode=yes", "-o", "UpdateHostKeys=no"];
      return (await run(["ssh", ...flags, "root@127.0.0.1", "true"])).code === 0;
    },
    certify: (key: string, ...options: string[]) =>
      must(["ssh-keygen", "-qs", at("ca"), "-I", "test", "-n", "root", ...options, at(`${key}.pub`)]),
    async startAgent(...keys: string[]) {
      vi.stubEnv("SSH_AUTH_SOCK", await sshAgent(at("agent"), ...keys.map(at)));
      return at("agent");
    },
  };
}

test("of an agent's eight keys, the one that is named is offered first, and under IdentitiesOnly alone", async () => {
  const { at, save, configure, logIn, sshLogsIn, startAgent, log } = await machine();
  const others = [..."abcdefg"];
  await Promise.all(others.map((name) => makeKey(at(name))));
  save("authorized_keys", await makeKey(at("plant"), "rsa -b 2048"));
  const agent = await startAgent(...others, "plant");
  expect(await logIn()).toMatch(/hung up after 6 tries\s+fix: .*IdentityFile to its .pub file/);

  // The private key is only in the agent, or locked.
  await must(["ssh-keygen", "-qp", "-a", "1", "-N", "sesame", "-f", at("plant")]);
  copyFileSync(at("plant"), at("locked"));
  rmSync(at("plant"));
  for (const name of ["plant.pub", "plant", "locked"]) {
    configure(`IdentityFile ${at(name)}`, "IdentitiesOnly yes");
    expect([name, await logIn(), await sshLogsIn()]).toEqual([name, "root", true]);
  }
  configure(`IdentityFile ${at("plant.pub")}`);
  expect([await logIn(), await logIn({ agent })]).toEqual(["root", "root"]);
  expect(await logIn({ privateKeyFile: at("locked") })).toBe("root");

  const before = log().length;
  configure(`IdentityFile ${at("c.pub")}`, "IdentitiesOnly yes");
  expect(await logIn()).toMatch(/did not accept the key \S+c.pub \(IdentitiesOnly keeps/);
  await eventually("sshd's log", 5, () =>
    expect(log().slice(before)).toMatch(/by authenticating user|from authenticating/),
  );
  expect(
    log()
      .slice(before)
      .match(/Failed publickey/g),
  ).toHaveLength(1);
  await makeKey(at("absent"));
  configure(`IdentityFile ${at("absent.pub")}`, "IdentitiesOnly yes");
  expect(await logIn()).toMatch(/it is a public key, and the agent does not hold it\s+fix: .*ssh-add/);
});

test.each([
  ["PasswordAuthentication yes"],
  ["UsePAM yes", "KbdInteractiveAuthentication yes"],
  ["PasswordAuthentication yes", "AuthenticationMethods publickey,password"],
])("a password follows a key under %s", async (...settings) => {
  const { at, save, logIn } = await machine("PermitRootLogin yes", ...settings);
  const publicKey = await makeKey(at("key"));
  if (settings.join().includes("publickey")) save("authorized_keys", publicKey);
  save("shadow", `root:${(await must(["openssl", "passwd", "-6", "-stdin"], { input: "sesame" })).trim()}:::::::\n`);
  expect(await logIn({ privateKeyFile: at("key"), password: "sesame" })).toBe("root");
});

test("an agent that is gone or silent is named, and keeps no key file from working", async () => {
  const { at, save, logIn } = await machine();
  const silent = createServer().listen(at("silent"));
  onTestFinished(() => void silent.close());
  expect(await logIn({ agent: at("gone") })).toMatch(
    /no key to log in with\s+cause: the agent failed: nothing answers/,
  );
  expect(await logIn({ agent: at("silent"), connectTimeout: 1 })).toContain("it did not answer within 0.5 s");
  save("authorized_keys", await makeKey(at(".ssh/id_ecdsa"), "ecdsa"));
  vi.stubEnv("SSH_AUTH_SOCK", at("gone"));
  expect(await logIn()).toBe("root");
});

test.each(["ed25519", "ecdsa -b 256", "ecdsa -b 521", "rsa -b 2048"])(
  "a user certificate for a key of type %s logs in from beside the key, from CertificateFile and from the agent",
  async (type) => {
    const { at, save, configure, certify, logIn, startAgent } = await machine();
    const publicKey = await makeKey(at("key"), type);
    expect(await logIn({ privateKeyFile: at("key") })).toContain("was refused");
    await certify("key");
    expect(await logIn({ privateKeyFile: at("key") })).toBe("root");

    const agent = await startAgent("key");
    const certificate = readFileSync(at("key-cert.pub"), "utf8");
    save("saved", `\ufeff${certificate.replace("\n", "\r\n")}`);
    rmSync(at("key-cert.pub"));
    expect(await logIn()).toBe("root");
    configure(`CertificateFile ${at("saved")}`, "IdentitiesOnly yes");
    expect(await logIn()).toBe("root");
    expect(await logIn({ privateKey: readFileSync(at("key"), "utf8") })).toBe("root");

    // As tools for single sign-on leave it: the agent has the certificate, and not the plain key.
    await must(["ssh-add", "-dk", at("key")]);
    configure();
    expect(await logIn({ agent })).toBe("root");
    await must(["ssh-add", "-D"]);
    await must(["ssh-add", at("key")]);
    save("authorized_keys", publicKey);
    expect(await logIn({ agent })).toBe("root");
  },
);

test("a certificate that is refused is explained, and one that a Match exec fetches opens a jump host too", async () => {
  const { at, save, port, configure, certify, logIn } = await machine();
  const ssh = { privateKeyFile: at("key") };
  await makeKey(at("key"));
  await certify("key", "-V", "-2d:-1d");
  expect(await logIn(ssh)).toMatch(/key-cert.pub \(it has expired\)\s+fix: .*TrustedUserCAKeys/);
  await certify("key", "-n", "guest");
  expect(await logIn(ssh)).toMatch(/login as root .*\s+cause: .*key-cert.pub \(for guest\)/);
  save("key-cert.pub", readFileSync(at("key-cert.pub"), "utf8").slice(0, 200));
  expect(await logIn(ssh)).toContain("key-cert.pub is not a user certificate");

  configure(`Match exec "ssh-keygen -qs ${at("ca")} -I fetched -n ops,root ${at("key.pub")}"`);
  expect(await logIn({ ...ssh, jump: [`ops@127.0.0.1:${port}`] })).toBe("root");
});

test("an agent's certificate does not stand in for the key that the spec states", async () => {
  const { at, configure, certify, logIn, startAgent } = await machine();
  await Promise.all([makeKey(at("admin")), makeKey(at("stated"))]);
  await certify("admin");
  await startAgent("admin");
  configure(`CertificateFile ${at("admin-cert.pub")}`);
  expect([await logIn(), await logIn({ privateKeyFile: at("stated") })]).toEqual([
    "root",
    expect.stringContaining("refused"),
  ]);
});

test("known_hosts entries with and without a port count as they do for ssh", async () => {
  const { at, save, port, hostKey, configure, logIn, sshLogsIn } = await machine();
  save("authorized_keys", await makeKey(at("key")));
  const [other, otherType] = await Promise.all([makeKey(at("other")), makeKey(at("curve"), "ecdsa")]);
  configure(`IdentityFile ${at("key")}`, "StrictHostKeyChecking yes");
  const [bare, ported] = ["127.0.0.1", `[127.0.0.1]:${port}`];
  const cases: [string, RegExp][] = [
    [`${bare} ${hostKey}`, /^root$/],
    [`127.0.0.* ${hostKey}`, /^root$/],
    [`${bare} ${other}${ported} ${hostKey}`, /^root$/],
    [`${bare} ${other}`, /is not known/],
    [`[127.0.0.1]:1 ${hostKey}`, /is not known/],
    [`${bare} ${hostKey}${ported} ${other}`, /has changed/],
    [`${bare} ${hostKey}${ported} ${otherType}`, /has changed/],
    [`${bare} ${hostKey}@revoked ${bare} ${hostKey}`, /is revoked/],
  ];
  for (const [known, outcome] of cases) {
    save("known", known);
    expect([known, await logIn(), await sshLogsIn()]).toEqual([
      known,
      expect.stringMatching(outcome),
      outcome.test("root"),
    ]);
  }
  save("known", `${bare} ${other}`);
  expect(await logIn({ trustOnFirstUse: true })).toBe("root");
  expect(await sshLogsIn()).toBe(true);

  save("known", "");
  save("second", `${ported} ${other}`);
  configure(`IdentityFile ${at("key")}`, `GlobalKnownHostsFile ${at("second")}`);
  expect(await logIn()).toContain(`then correct ${at("second")}`);
});

test("an authority that is listed with no port vouches for a host on another port", async () => {
  const { at, save, configure, logIn, sshLogsIn } = await machine("HostCertificate /mnt/host-cert.pub");
  save("authorized_keys", await makeKey(at("key")));
  await must(["ssh-keygen", "-qs", at("ca"), "-I", "w1", "-h", "-n", "127.0.0.1", at("host.pub")]);
  configure(`IdentityFile ${at("key")}`, "StrictHostKeyChecking yes");
  save("known", `@cert-authority 127.0.0.1 ${readFileSync(at("ca.pub"), "utf8")}`);
  expect([await logIn(), await sshLogsIn()]).toEqual(["root", true]);
  save("known", `@cert-authority 127.0.0.1 ${readFileSync(at("key.pub"), "utf8")}`);
  expect([await logIn(), await sshLogsIn()]).toEqual([expect.stringContaining("no known authority"), false]);
});

test.each(["/dev/null", "none"])("under UserKnownHostsFile %s, each piece of advice works", async (file) => {
  const { at, save, configure, logIn } = await machine();
  save("authorized_keys", await makeKey(at(".ssh/id_ed25519")));
  configure(`UserKnownHostsFile ${file}`, "StrictHostKeyChecking no");
  const refusal = await logIn();
  expect(refusal).toMatch(/keeps no key\s+fix: .*set ssh.hostKey to that fingerprint; or set ssh.knownHostsFile/);
  expect(await logIn({ hostKey: /SHA256:[\w+/]+/.exec(refusal)?.[0] })).toBe("root");
  expect(await logIn({ knownHostsFile: at("new"), trustOnFirstUse: true })).toBe("root");
});

test.each(["its account's", "another"])(
  "with %s HOME, the user is root unless a config names one, and the system's config counts",
  async (whose) => {
    const folder = scratchFolder();
    const at = (name: string) => join(folder, name);
    for (const name of ["home/.ssh", "other/.ssh", "etc"]) mkdirSync(at(name), { recursive: true });
    const home = at(whose === "another" ? "other" : "home");
    writeFileSync(at("passwd"), `jo:x:0:0::${at("home")}:/bin/sh\n`);
    writeFileSync(at("home/.ssh/config"), "User wrong\n");
    writeFileSync(join(home, ".ssh/config"), "Host own\nUser jo\nHost alias\nHostName own\nHost system\nPort 23\n");
    writeFileSync(at("etc/ssh_config"), "Host system\nUser jo\nPort 24\nHost port\nPort 25\n");
    writeFileSync(at("final"), "Match final host late\nUser jo\n");
    const hosts = [
      ...["plain", "own", "alias", "system", "port"].map((address) => ({ address, ssh: {} })),
      ...["late", "port"].map((address) => ({ address, ssh: { configFile: at("final") } })),
    ];
    const program = `Promise.all(${JSON.stringify(hosts)}.map(require("./dist/ssh/target").targetOf))
      .then((all) => console.log(all.map(({ user, port }) => user + ":" + port).join(" ")))`;
    // In a mount namespace of its own, this user is jo, and /etc/ssh is the test's.
    const script = 'mount --bind "$1/passwd" /etc/passwd; mount --bind "$1/etc" /etc/ssh; exec "$2" -e "$3"';
    const argv = ["unshare", "--mount", "sh", "-ec", script, "sh", folder, process.execPath, program];
    expect(await must(argv, { cwd: checkout, env: { HOME: home } })).toBe(
      "root:22 jo:22 root:22 jo:23 root:25 jo:22 root:22\n",
    );
  },
);

test("neither an agent's expired certificates nor unreadable files keep a good key from its turn", async () => {
  const { at, save, configure, certify, logIn, startAgent } = await machine();
  for (const key of ["a", "b", "c"]) {
    await makeKey(at(key));
    await certify(key, "-V", "-2d:-1d");
  }
  save("authorized_keys", await makeKey(at("good")));
  const agent = await startAgent("a", "b", "c", "good");
  writeFileSync(at("binary"), Buffer.of(0x30, 0x82, 0xff, 0xfe, 0x80));
  configure(`IdentityFile ${at("binary")}`, `CertificateFile ${at("binary")}`);
  expect([await logIn({ agent }), await logIn({ privateKeyFile: at("good") })]).toEqual(["root", "root"]);
});
