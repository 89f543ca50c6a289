import { generateKeyPairSync } from "node:crypto";
import { copyFileSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { ParsedKey } from "ssh2";
import { afterAll, beforeAll, expect, test } from "vitest";
import { readKey } from "../../src/ssh/auth/keys";
import { innerAddresses } from "../lab/hosts/network";
import { Lab } from "../lab/lab";
import { debianPackages } from "../lab/upstream/runtimes";
import { eventually } from "../lab/wait";
import { on, timesLogged } from "../support/stack";

let lab: Lab;
const file = (name: string) => join(lab.folder, name);

beforeAll(async () => {
  lab = await Lab.start({ name: "ssh", hosts: ["mirror", "w1"] });
  await lab.addInnerNetwork();
  await lab.must(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", file("stranger")]);
});
afterAll(() => lab?.down());

async function connect(ssh: object, request: object = {}, { env = {}, address = lab.address("w1") } = {}) {
  const login = { user: "ops", privateKeyFile: lab.privateKeyFile, knownHostsFile: lab.knownHostsFile, ...ssh };
  const input = JSON.stringify({ host: { name: "w1", address, ssh: login }, scripts: ["id -un"], ...request });
  return JSON.parse(await lab.must(["node", join(__dirname, "ssh-client.js")], { input, env }));
}

async function withSshd(host: string, settings: string, work: () => Promise<void>) {
  const restart = (text: string) =>
    lab.ssh(host, "cat > /etc/ssh/sshd_config.d/a.conf; systemctl reset-failed ssh; systemctl restart ssh", {
      input: text,
    });
  await restart(settings);
  try {
    await work();
  } finally {
    await restart("");
  }
}

const addUser = (name: string, sudo: string) =>
  on(
    lab,
    "w1",
    `useradd -m ${name}; echo "${name}:it's \\$ecret" | chpasswd; cp /etc/ssh/authorized_keys/{ops,${name}}; printf '${sudo}' > /etc/sudoers.d/${name}`,
  );
const password = "it's $ecret";
const inner = innerAddresses("w1").v4;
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
  writeFileSync(file("revoked"), known + known.replace(/^(?=.)/gm, "@revoked "));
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
  const step = "echo start >> /tmp/turns; sleep 2; echo end >> /tmp/turns";
  const done = { code: 0, log: "" };
  expect(await connect({}, { scripts: [step, step], detached: true })).toEqual({ results: [done, done] });
  expect((await on(lab, "w1", "cat /tmp/turns")).split("\n")).toEqual(["start", "end", "start", "end"]);
});

test("a password logs in and opens sudo, and a wrong one is tried once", async () => {
  await addUser("asks", "asks ALL=(ALL) ALL\\n");
  const request = { scripts: ["id -un; cat"], input: "payload" };
  expect(await connect({ user: "asks", privateKeyFile: undefined, password }, request)).toEqual({
    results: ["root\npayload"],
  });
  expect(await connect({ user: "asks", sudoPassword: password })).toEqual(asRoot);
  expect(await connect({ user: "ops", sudoPassword: "unused" }, request)).toEqual({ results: ["root\npayload"] });
  expect((await connect({ user: "asks", sudoPassword: "wrong" }, { scripts: Array(9).fill("id") })).error).toMatch(
    /fix: +correct ssh.sudoPassword/,
  );
  expect(await timesLogged(lab, "w1", "sudo", /asks.*incorrect password/)).toBe(1);
  await withSshd("w1", "PasswordAuthentication no\nKbdInteractiveAuthentication yes\n", async () => {
    expect(await connect({ user: "asks", privateKeyFile: undefined, password })).toEqual(asRoot);
  });
});

test("after a password has changed, one guess is made, and neither a line of the script nor a later script makes another", async () => {
  await addUser("changed", "changed ALL=(ALL) ALL\\n");
  const scripts = ["echo changed:another | chpasswd", "id -un", "id -un"];
  const { results } = await connect({ user: "changed", sudoPassword: password }, { scripts, inTurn: true });
  const refusal = expect.stringMatching(/fix: +correct ssh.sudoPassword/);
  expect(results).toEqual(["", refusal, refusal]);
  expect(await timesLogged(lab, "w1", "sudo", /changed : 1 incorrect password/)).toBe(1);
});

test("a link that drops while sudo is tried is named, and the next script runs", async () => {
  await addUser("cut", "cut ALL=(ALL) ALL\\n");
  await on(
    lab,
    "w1",
    `usermod -s /bin/bash cut; echo 'if mkdir ~/once 2>/dev/null; then kill -KILL $PPID; fi' > ~cut/.bashrc`,
  );
  const { results } = await connect(
    { user: "cut", sudoPassword: password },
    { scripts: ["id -un", "id -un"], inTurn: true },
  );
  expect(results).toEqual([expect.stringContaining("w1: the connection was lost"), "root\n"]);
});

test("a jump host that has refused a login is not asked again for the next host", async () => {
  const jump = [{ host: lab.address("mirror"), user: "ops", privateKeyFile: file("stranger") }];
  const refusals = async () => {
    // sshd logs a refusal as that login's process ends.
    await eventually("the refused logins to end", 30, () => on(lab, "mirror", "! pgrep -f '^sshd: ops'"));
    return timesLogged(lab, "mirror", "sshd", /authenticating user ops /);
  };
  const before = await refusals();
  const { results } = await connect({ jump }, { scripts: Array(4).fill("id"), logins: 4, inTurn: true });
  expect(results).toEqual(Array(4).fill(expect.stringContaining("was refused")));
  expect(await refusals()).toBe(before + 1);
});

test("sudo's want of a terminal, of a password and of rights are told apart", async () => {
  await addUser("term", "Defaults:term requiretty\\nterm ALL=(ALL) NOPASSWD: ALL\\n");
  await addUser("none", "");
  expect((await connect({ user: "term" })).error).toContain('add "Defaults:term !requiretty"');
  expect((await connect({ user: "asks" })).error).toContain("set ssh.sudoPassword");
  expect((await connect({ user: "none", sudoPassword: password })).error).toContain('add "none ALL=(ALL) ALL"');
});

test.each(["fish", "tcsh", "zsh"])("the login shell may be %s", async (shell) => {
  if (shell === "fish") await lab.install("w1", await debianPackages("fish", "tcsh", "zsh"));
  await addUser(shell, `${shell} ALL=(ALL) ALL\\n`);
  await on(lab, "w1", `usermod -s /usr/bin/${shell} ${shell}`);
  expect(await connect({ user: shell, sudoPassword: password }, { scripts: ["echo '!$x'; cat"], input: "in" })).toEqual(
    { results: ["!$x\nin"] },
  );
});

test("keys work in PKCS#8 and in the older PEM, also with a passphrase and as Windows saves them", async () => {
  const pairs = [
    generateKeyPairSync("ed25519"),
    generateKeyPairSync("ec", { namedCurve: "P-256" }),
    generateKeyPairSync("rsa", { modulusLength: 2048 }),
  ];
  for (const [index, { privateKey }] of pairs.entries()) {
    const locked = { cipher: "aes-256-cbc", passphrase: "sesame" };
    const older = index > 0 ? [privateKey.export({ format: "pem", type: index === 1 ? "sec1" : "pkcs1" })] : [];
    const forms = [
      ...[{}, locked].map((more) => privateKey.export({ format: "pem", type: "pkcs8", ...more })),
      ...older,
    ].map(String);
    const key = readKey("it", forms[0] ?? "") as ParsedKey;
    await on(lab, "w1", `echo ${key.type} ${key.getPublicSSH().toString("base64")} >> /etc/ssh/authorized_keys/ops`);
    for (const text of forms) {
      writeFileSync(file("pem"), `\ufeff${text.replaceAll("\n", "\r\n")}`, "utf16le");
      expect(await connect({ privateKeyFile: file("pem"), passphrase: "sesame" })).toEqual(asRoot);
    }
  }
});

test("a new host is remembered on first use, in a file that OpenSSH reads, and a changed key is still refused", async () => {
  const ssh = { knownHostsFile: file("new/known"), trustOnFirstUse: true };
  expect(await connect(ssh)).toEqual(asRoot);
  expect(await connect({ ...ssh, trustOnFirstUse: false })).toEqual(asRoot);
  await lab.must(["ssh-keygen", "-F", lab.address("w1"), "-f", ssh.knownHostsFile]);
  writeFileSync(
    ssh.knownHostsFile,
    `\ufeff${lab.address("w1")} ${readFileSync(file("stranger.pub"), "utf8").trim()}\r\n`,
    "utf16le",
  );
  expect((await connect(ssh)).error).toContain("the host key has changed");
});

test("a key is remembered in a file of any encoding", async () => {
  const note = Buffer.from("\ufeff# no line end", "utf16le");
  for (const bytes of [note, Buffer.from(note).swap16()]) {
    writeFileSync(file("wide"), bytes);
    await connect({ knownHostsFile: file("wide"), trustOnFirstUse: true });
    expect(await connect({ knownHostsFile: file("wide") })).toEqual(asRoot);
  }
});

test("the type of key that is stored is the one that is asked for", async () => {
  const key = await on(lab, "w1", "ssh-keygen -qt rsa -b 2048 -N '' -f /etc/ssh/rsa; cat /etc/ssh/rsa.pub");
  writeFileSync(file("rsa-only"), `${lab.address("w1")} ${key}\n`);
  await withSshd("w1", "HostKey /etc/ssh/rsa\n", async () =>
    expect(await connect({ knownHostsFile: file("rsa-only") })).toEqual(asRoot),
  );
});

test.each([
  ["ed25519", "-n 10.77.0.21", undefined],
  ["rsa", "-n 10.77.0.21", undefined],
  ["ecdsa", "-n 10.77.0.21", undefined],
  ["ed25519", "-n other.test", "it is for other.test"],
  ["ed25519", "-n 10.77.0.21 -V -2d:-1d", "it has expired"],
])("a host certificate from an %s authority, made with %s", async (type, options, refusal) => {
  const ca = await on(
    lab,
    "w1",
    `cd /etc/ssh; rm -f ca ca.pub; ssh-keygen -qt ${type} -N '' -f ca; ssh-keygen -qs ca -I w1 -h ${options} ssh_host_ed25519_key.pub; cat ca.pub`,
  );
  writeFileSync(file("authority"), `@cert-authority 10.77.* ${ca}\n`);
  writeFileSync(file("other-authority"), `@cert-authority * ${readFileSync(file("stranger.pub"), "utf8")}`);
  await withSshd("w1", "HostCertificate /etc/ssh/ssh_host_ed25519_key-cert.pub\n", async () => {
    expect(await connect({ knownHostsFile: file("authority") })).toEqual(
      refusal ? { error: expect.stringContaining(refusal) } : asRoot,
    );
    expect((await connect({ knownHostsFile: file("other-authority") })).error).toContain("no known authority");
  });
});

test.each(["ecdh-sha2-nistp384", "diffie-hellman-group14-sha256"])(
  "a host certificate is known where, as under FIPS, sshd allows only %s",
  async (exchange) => {
    const sign =
      "cd /etc/ssh; rm -f ca ca.pub; ssh-keygen -qt ecdsa -N '' -f ca; ssh-keygen -qs ca -I w1 -h -n 10.77.0.21 ssh_host_ed25519_key.pub";
    writeFileSync(file("authority"), `@cert-authority * ${await on(lab, "w1", `${sign}; cat ca.pub`)}\n`);
    // On a port of its own, since the lab's login needs Curve25519.
    const options = `-o KexAlgorithms=${exchange} -o HostCertificate=/etc/ssh/ssh_host_ed25519_key-cert.pub`;
    await on(
      lab,
      "w1",
      `systemd-run --collect --unit fips /usr/sbin/sshd -D -p 2200 ${options}; until ss -ltn | grep -q :2200; do sleep 0.1; done`,
    );
    const result = await connect({ knownHostsFile: file("authority"), port: 2200 });
    await on(lab, "w1", "systemctl stop fips");
    expect(result).toEqual(asRoot);
  },
);

test("a host behind a bastion is reached through ssh.jump, ProxyJump or ProxyCommand", async () => {
  const hostKey = await on(lab, "w1", "cat /etc/ssh/ssh_host_ed25519_key.pub");
  const reach = (ssh: object) => connect({ hostKey, ...ssh }, {}, { address: inner });
  expect((await reach({})).error).toContain("this machine has no route");
  expect(await reach({ jump: ["ops@10.77.0.5"] })).toEqual(asRoot);
  const command = lab
    .sshCommand("mirror")
    .map((word) => `'${word}'`)
    .join(" ")
    .replace("'--'", "-W %h:%p");
  for (const line of ["ProxyJump ops@10.77.0.5", `ProxyCommand ${command}`]) {
    writeFileSync(file("config"), `\ufeffHost 10.78.*\r\n\t${line}\r\n`);
    expect(await reach({ configFile: file("config") })).toEqual(asRoot);
  }
  await withSshd("mirror", "AllowTcpForwarding no\n", async () => {
    expect((await reach({ jump: ["ops@10.77.0.5"] })).error).toMatch(
      /w1: cannot reach .* through 10.77.0.5[\s\S]*AllowTcpForwarding yes/,
    );
  });
});

test("thirty logins at once stay within what sshd allows, and so do many scripts where it allows two channels", async () => {
  const ssh = {
    hostKey: await on(lab, "w1", "cat /etc/ssh/ssh_host_ed25519_key.pub"),
    jump: ["root@10.77.0.5"],
    user: "root",
  };
  await withSshd("w1", "MaxStartups 10:100:10\nMaxSessions 2\n", async () => {
    expect(await connect(ssh, { logins: 30, scripts: Array(30).fill("id -un") }, { address: inner })).toEqual({
      results: Array(30).fill("root\n"),
    });
    expect((await connect({}, { scripts: Array(12).fill("sleep 0.1") })).results).toHaveLength(12);
  });
});

async function play(scene: string, ssh: object = {}) {
  const login = { user: "ops", privateKeyFile: lab.privateKeyFile, knownHostsFile: lab.knownHostsFile, ...ssh };
  const input = JSON.stringify({ host: { name: "w1", address: lab.address("w1"), ssh: login }, scene });
  return JSON.parse(await lab.must(["node", join(__dirname, "ssh-sessions-client.js")], { input }));
}

test.each([1, 2, 10])(
  "under MaxSessions %i, two streams, many scripts and an upload in lanes all get on",
  async (most) => {
    await addUser(`busy${most}`, `busy${most} ALL=(ALL) ALL\\n`);
    await withSshd("w1", `MaxSessions ${most}\n`, async () => {
      expect(await play("busy", { user: `busy${most}`, sudoPassword: password })).toEqual({
        isWhole: true,
        counted: [...Array(20).keys()],
        echoes: ["ping", "ping"],
      });
    });
  },
);

test("scripts that wait for a session end with the connection, and a stream that was not read frees its session", async () => {
  await withSshd("w1", "MaxSessions 1\n", async () => {
    expect(await play("closedEarly")).toEqual([expect.stringContaining("closed while a command waited")]);
    expect(await play("unreadStreams")).toBe("root\n");
  });
});

test("where no further login is allowed, the wait for a session ends with the cause, or when one comes free", async () => {
  await addUser("single", "single ALL=(ALL) NOPASSWD: ALL\\n");
  await withSshd("w1", "MaxSessions 1\n", async () => {
    expect(await play("noFurtherLogin", { user: "single" })).toEqual({
      refused: expect.stringMatching(
        /w1: no SSH session came free within 3 s\s+cause: sshd allows 1 .*was refused.*\s+fix: +raise MaxSessions/,
      ),
      later: "root\n",
    });
  });
});

test("an sshd that allows no session is named", async () => {
  await withSshd("w1", "Match User ops\nMaxSessions 0\nMatch all\n", async () => {
    expect(await play("impatient")).toMatch(/w1: cannot start a command[\s\S]*MaxSessions/);
  });
});

test("a request for a session and a trial of sudo that get no answer end with the cause", async () => {
  expect(await play("stoppedSshd", { user: "root" })).toEqual({
    unanswered: expect.stringContaining("sshd did not answer the request for a session within 2 s"),
    later: "root\n",
  });
  await addUser("stuck", "stuck ALL=(ALL) ALL\\n");
  await on(lab, "w1", "usermod -s /bin/bash stuck; echo 'sleep 100' > ~stuck/.bashrc");
  expect(await play("impatient", { user: "stuck", sudoPassword: password })).toMatch(
    /w1: stuck cannot run commands as root\s+cause: sudo did not answer within 3 s/,
  );
});

test("a full disk is named, whether it lacks space or inodes, and is not blamed for other failures", async () => {
  await on(
    lab,
    "w1",
    `mkdir -p '/mnt/no space' /mnt/inodes /mnt/small /mnt/sealed; cd /mnt
    for each in 'no space' small sealed; do mount -t tmpfs -o size=1m none "$each"; done
    mount -t tmpfs -o nr_inodes=4 none inodes; touch inodes/{a,b,c}
    head -c 1M /dev/zero | tee sealed/all > 'no space/all'; mount -o remount,ro sealed`,
  );
  const scripts = [
    "printf x > '/mnt/no space/file'",
    "printf x > /mnt/inodes/file",
    "trap 'rm /mnt/small/file' EXIT; dd if=/dev/zero of=/mnt/small/file status=none",
    "cat /absent",
    "umount '/mnt/no space' /mnt/inodes; printf x > /dev/full",
  ];
  const { results } = await connect({}, { scripts, inTurn: true });
  expect(results[0]).toContain("the file system at /mnt/no space is full (0 KiB free)");
  expect(results[0]).toMatch(/fix: +free some disk space on w1, in \/mnt\/no space/);
  expect(results[0]).not.toContain("sealed");
  expect(results[1]).toMatch(/cause: the file system at \/mnt\/inodes is out of inodes \(0 of 4 free\)\n/);
  expect(results[2]).toMatch(/cause: the file system at \/mnt\/small ran out of space \(1 MiB free now\)\n/);
  for (const other of results.slice(3)) expect(other).toMatch(/fix: +correct that on w1/);
});
