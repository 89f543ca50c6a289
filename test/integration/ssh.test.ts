import { copyFileSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { on } from "../e2e/stack";
import { Lab } from "../lab/lab";
import { eventually } from "../lab/wait";

let lab: Lab;
const file = (name: string) => join(lab.folder, name);

beforeAll(async () => {
  lab = await Lab.start({ name: "ssh", hosts: ["w1"] });
  await lab.must(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", file("stranger")]);
});
afterAll(() => lab?.down());

async function connect(ssh: object, request: object = {}, { env = {}, address = lab.address("w1") } = {}) {
  const login = { user: "ops", privateKeyFile: lab.privateKeyFile, knownHostsFile: lab.knownHostsFile, ...ssh };
  const input = JSON.stringify({ host: { name: "w1", address, ssh: login }, scripts: ["id -un"], ...request });
  return JSON.parse(await lab.must(["node", join(__dirname, "ssh-client.js")], { input, env }));
}

const asRoot = { results: ["root\n"] };

test("scripts run as root, directly or through sudo", async () => {
  expect(await connect({ user: "root" })).toEqual(asRoot);
  expect(await connect({ user: "ops" })).toEqual(asRoot);
});

test("many scripts at once share one login", async () => {
  const { results } = await connect({ user: "root" }, { scripts: Array(40).fill("echo $SSH_CONNECTION; sleep 0.1") });
  expect(results).toHaveLength(40);
  expect([...new Set(results)]).toEqual([expect.stringMatching(/^10\.77\.0\.1 \d+ /)]);
});

test("a key works as text, as saved on Windows, with a passphrase, and from the agent", async () => {
  const key = readFileSync(lab.privateKeyFile, "utf8");
  expect(await connect({ privateKeyFile: undefined, privateKey: key.trim() })).toEqual(asRoot);
  writeFileSync(file("windows"), `\ufeff${key.replaceAll("\n", "\r\n")}`);
  expect(await connect({ privateKeyFile: file("windows") })).toEqual(asRoot);

  copyFileSync(lab.privateKeyFile, file("locked"));
  await lab.must(["ssh-keygen", "-qp", "-N", "open sesame", "-f", file("locked")]);
  expect((await connect({ privateKeyFile: file("locked") })).error).toMatch(
    /w1: cannot use the key .*\s+cause: it has a passphrase/,
  );
  expect(await connect({ privateKeyFile: file("locked"), passphrase: "open sesame" })).toEqual(asRoot);

  const env = { SSH_AUTH_SOCK: file("agent") };
  const agent = lab.spawn(["ssh-agent", "-D", "-a", env.SSH_AUTH_SOCK]);
  try {
    await eventually("the agent", 10, () => lab.must(["ssh-add", lab.privateKeyFile], { env }));
    expect(await connect({ privateKeyFile: undefined }, {}, { env })).toEqual(asRoot);
  } finally {
    agent.kill();
  }
});

test("a host key is accepted from a hashed file, as a pinned key and as a fingerprint", async () => {
  copyFileSync(lab.knownHostsFile, file("hashed"));
  await lab.must(["ssh-keygen", "-H", "-f", file("hashed")]);
  expect(await connect({ knownHostsFile: file("hashed") })).toEqual(asRoot);
  const hostKey = await on(lab, "w1", "cat /etc/ssh/ssh_host_ed25519_key.pub");
  expect(await connect({ knownHostsFile: file("none"), hostKey })).toEqual(asRoot);
  const [, fingerprint] = (await on(lab, "w1", "ssh-keygen -lf /etc/ssh/ssh_host_ed25519_key.pub")).split(" ");
  expect(await connect({ knownHostsFile: file("none"), hostKey: fingerprint })).toEqual(asRoot);
});

test("an unknown, changed or revoked host key is refused", async () => {
  const other = readFileSync(file("stranger.pub"), "utf8").trim();
  const known = readFileSync(lab.knownHostsFile, "utf8");
  writeFileSync(file("changed"), `${lab.address("w1")} ${other}\n`);
  writeFileSync(file("revoked"), `${known}@revoked ${known}`);
  expect((await connect({ knownHostsFile: file("none") })).error).toMatch(
    /w1: the host key is not known\s+cause: .*SHA256:/,
  );
  expect((await connect({ knownHostsFile: file("changed") })).error).toContain("w1: the host key has changed");
  expect((await connect({ hostKey: other })).error).toContain("w1: the host key has changed");
  expect((await connect({ knownHostsFile: file("revoked") })).error).toContain("w1: the host key is revoked");
});

test("each way of failing to log in names the host and its own cause", async () => {
  await on(lab, "w1", "useradd -m -p '*' plain; cp /etc/ssh/authorized_keys/{ops,plain}");
  const causes: [object, RegExp][] = [
    [{ port: 23 }, /w1: cannot reach 10.77.0.21 on port 23\s+cause: the connection was refused/],
    [{ host: "10.77.0.99" }, /w1: cannot reach 10.77.0.99 on port 22\s+cause: no machine answers/],
    [{ privateKeyFile: file("stranger") }, /w1: the login as ops at 10.77.0.21 was refused/],
    [{ privateKeyFile: file("stranger.pub") }, /w1: cannot use the key .*\s+cause: it is a public key/],
    [{ privateKeyFile: file("absent") }, /w1: cannot read the key .*\s+cause: there is no such file/],
    [{ privateKeyFile: undefined }, /w1: there is no key to log in with/],
    [{ user: "plain" }, /w1: plain cannot run commands as root\s+cause: sudo: a password is required/],
  ];
  for (const [ssh, message] of causes) expect((await connect(ssh)).error).toMatch(message);
});

test("a greeting in a login script is not output, a script shows in no arguments, and its input arrives whole", async () => {
  await on(lab, "w1", "usermod -s /bin/bash ops; sed -i '1i echo Welcome' ~ops/.bashrc");
  const scripts = ["cat; ps -eo args | grep -c 'canary-in-[s]cript' || true # canary-in-script"];
  expect(await connect({}, { scripts, input: "é\n12\n" })).toEqual({ results: ["é\n12\n0\n"] });
});

test("a detached step outlives a lost connection, and runs once", async () => {
  const step = "echo ran >> /tmp/count; sleep 1; pkill -f '^sshd: ops'; sleep 2; echo finished; exit 3";
  expect(await connect({}, { scripts: [step], detached: true })).toEqual({ results: [{ code: 3, log: "finished\n" }] });
  expect(await on(lab, "w1", "cat /tmp/count")).toBe("ran");
});

test("a host runs one detached step at a time", async () => {
  const { error } = await connect({}, { scripts: ["sleep 2", "sleep 2"], detached: true });
  expect(error).toMatch(/w1: cannot start a step\s+cause: .*airlock-step.service (already exists|was already loaded)/);
});
