import { randomBytes } from "node:crypto";
import { copyFileSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { stringify } from "yaml";
import { HOST_CHECKS } from "../../src/spec/names";
import { innerAddresses } from "../lab/hosts/network";
import { Lab, type Spec } from "../lab/lab";
import { checkPods } from "../lab/pods";
import { diskState, editSpec, expectClean, on, pulumi, UP } from "../support/stack";

// A site as people have it: a bastion, two networks, sudo with a password, and one fault after another.
// The tests run in order, each from where the last one ended.

const HOSTS = ["mirror", "cp1", "w1"];
const MARKERS = {
  sudo: "sudo-marker-'$(7f3a)",
  passphrase: "passphrase-marker-91c2",
  proxy: "proxy-marker-55d0",
  key: randomBytes(32).toString("base64"),
};
let lab: Lab;
let spec: Spec;
let printed = "";
const at = (name: string) => join(lab.folder, name);
const changed = (edit: (spec: Spec) => unknown) => editSpec(lab, edit, structuredClone(spec));

async function run(args: string[], passes: boolean) {
  const { code, output } = await pulumi(lab, [...args, "--logtostderr", "--verbose=1"]);
  printed += output;
  expect(code === 0, output.slice(-5000)).toBe(passes);
  return output;
}

async function doctor(...args: string[]) {
  const { code, stdout, stderr } = await lab.run(["airlock", "doctor", ...args]);
  printed += stdout + stderr;
  return { code, output: stdout + stderr };
}

beforeAll(async () => {
  lab = await Lab.start({ name: "rough", hosts: HOSTS });
  await lab.addInnerNetwork();
  for (const host of HOSTS) {
    await lab.ssh(host, "chpasswd; echo 'ops ALL=(ALL) ALL' > /etc/sudoers.d/ops", { input: `ops:${MARKERS.sudo}\n` });
    await on(
      lab,
      host,
      `echo ${innerAddresses("cp1").v4} api.site.test >> /etc/hosts
      systemd-run --unit spy sh -c 'while sleep 0.2; do cat /proc/[0-9]*/cmdline; done >> /var/tmp/arguments 2>/dev/null'`,
    );
  }
  copyFileSync(lab.privateKeyFile, at("locked"));
  await lab.must(["ssh-keygen", "-qp", "-N", MARKERS.passphrase, "-f", at("locked")]);
  writeFileSync(
    at("ssh_config"),
    `Host bastion\r\n  HostName ${lab.address("mirror")}\r\nHost 10.78.0.*\r\n  ProxyJump bastion\r\nHost *\r\n  User ops\r\n  IdentityFile ${at("locked")}\r\n`,
  );
  const node = (name: string) => ({ name, address: innerAddresses(name).v4, secondAddress: innerAddresses(name).v6 });
  spec = editSpec(lab, (edited) =>
    Object.assign(edited, {
      ssh: {
        configFile: "ssh_config",
        knownHostsFile: "first-use",
        trustOnFirstUse: true,
        passphrase: MARKERS.passphrase,
        sudoPassword: MARKERS.sudo,
      },
      mirror: { ...edited.mirror, host: { address: innerAddresses("mirror").v4 }, via: { address: "bastion" } },
      endpoint: "api.site.test",
      network: { podCidr: "10.244.0.0/16,fd10:244::/56", serviceCidr: "10.96.0.0/12,fd10:96::/112" },
      controlPlanes: [{ ...node("cp1"), taints: [] }],
      workers: [node("w1")],
      apiServer: {
        certSANs: [lab.address("cp1")],
        audit: { policy: { rules: [{ level: "Metadata", resources: [{ group: "", resources: ["secrets"] }] }] } },
        encryptionKeys: [{ name: "first", secretKey: MARKERS.key }],
      },
      scheduler: { extraArgs: { v: 1 }, extraVolumes: [{ name: "tmp", hostPath: "/var/tmp", mountPath: "/site" }] },
      kubeletArgs: { "node-labels": "line=paint" },
      runtime: { ...edited.runtime, proxy: { url: `http://user:${MARKERS.proxy}@${innerAddresses("mirror").v4}:9` } },
    }),
  );
  await lab.bundle();
});
afterAll(() => lab?.down());

test("doctor passes sound hosts, and changes nothing", async () => {
  const before = await Promise.all(HOSTS.map((host) => diskState(lab, host)));
  expect(await doctor()).toEqual({ code: 0, output: `${HOST_CHECKS.length} checks of 3 hosts: all passed.\n` });
  expect(await Promise.all(HOSTS.map((host) => diskState(lab, host)))).toEqual(before);
});

type Fault = [host: string, check: string, cause: RegExp, make: string, undo: string];
const iptables = (rule: string): [string, string] => [`iptables -I ${rule}`, `iptables -D ${rule}`];
const moved = (path: string): [string, string] => [
  `mv ${path} /root/${path.replaceAll("/", "_")}`,
  `mv /root/${path.replaceAll("/", "_")} ${path}`,
];
const covered = (path: string, text: string): [string, string] => [
  `f=$(mktemp); chmod 644 $f; printf '${text}' > $f; mount --bind $f ${path}`,
  `umount ${path}`,
];

const FAULTS: Fault[] = [
  ["cp1", "ports", /port 2379/, "systemd-run --unit squatter /usr/sbin/sshd -D -p 2379", "systemctl stop squatter"],
  ["cp1", "cpu", /it has 1 CPU/, "sed -i '1i taskset -p 1 $$' ~ops/.bashrc", "sed -i 1d ~ops/.bashrc"],
  ["cp1", "os", /debian 9/, ...covered("/usr/lib/os-release", "ID=debian\\nVERSION_ID=9\\n")],
  ["cp1", "identity", /also that of w1/, ...covered("/etc/machine-id", "0123456789abcdef0123456789abcdef\\n")],
  ["w1", "identity", /also that of cp1/, ...covered("/etc/machine-id", "0123456789abcdef0123456789abcdef\\n")],
  ["cp1", "resolver", /resolv.conf is missing/, ...moved("/etc/resolv.conf")],
  [
    "w1",
    "resolver",
    /127.0.1.1, which in its pod is itself/,
    "echo nameserver 127.0.1.1 > /etc/resolv.conf",
    ": > /etc/resolv.conf",
  ],
  ["cp1", "tools", /no nsenter\s+fix: +install util-linux/, ...moved("/usr/bin/nsenter")],
  ["w1", "routes", /overlaps network.podCidr/, "ip route add 10.244.9.0/24 dev eth0", "ip route del 10.244.9.0/24"],
  [
    "w1",
    "address",
    /fd78::21 is not this machine's own/,
    "ip address del fd78::21/64 dev eth1",
    "ip address add fd78::21/64 dev eth1 nodad",
  ],
  ["w1", "mirror", /10.78.0.5:5000: a firewall/, ...iptables("OUTPUT -p tcp --dport 5000 -j DROP")],
  ["cp1", "firewall", /reach w1 at 10.78.0.21:10250/, ...iptables("OUTPUT -p tcp --dport 10250 -j DROP")],
  ["w1", "endpoint", /the name does not resolve/, ...covered("/etc/hosts", "127.0.0.1 localhost host-w1\\n")],
  [
    "w1",
    "proxy",
    /HTTPS_PROXY from systemd/,
    "systemctl set-environment HTTPS_PROXY=http://10.78.0.5:9",
    "systemctl unset-environment HTTPS_PROXY",
  ],
  [
    "w1",
    "runtime",
    /containerd.service, which Airlock did not install/,
    "echo '[Unit]' > /usr/lib/systemd/system/containerd.service; systemctl daemon-reload",
    "rm /usr/lib/systemd/system/containerd.service; systemctl daemon-reload",
  ],
  ["w1", "disk", /\/var\/lib has 64/, "mount -t tmpfs -o size=64M none /var/lib", "umount /var/lib"],
];

test("doctor, preview and up list the same faults, all at once, before any change; and each can be waived", async () => {
  const faulty = (waived: string[]) =>
    changed((edited) => {
      edited.runtime.proxy = undefined;
      Object.assign(edited, { ignoreHostChecks: waived, dns: { corefile: ". {\n forward . /etc/resolv.conf\n}\n" } });
    });
  for (const [host, , , make] of FAULTS) await on(lab, host, make);
  try {
    const before = await Promise.all(HOSTS.map((host) => diskState(lab, host)));
    faulty([]);
    for (const output of [(await doctor()).output, await run(["preview"], false), await run(UP, false)]) {
      const blocks = output.split(/(?=\b\w+: the host check)/);
      for (const [host, check, cause] of FAULTS)
        expect(blocks.filter((block) => block.startsWith(`${host}: the host check "${check}"`)).join(), output).toMatch(
          cause,
        );
    }
    expect(await Promise.all(HOSTS.map((host) => diskState(lab, host)))).toEqual(before);
    faulty([...new Set(FAULTS.map(([, check]) => check))]);
    expect(await doctor()).toMatchObject({ code: 0 });
  } finally {
    for (const [host, , , , undo] of FAULTS.toReversed()) await on(lab, host, undo);
  }
});

test("doctor needs no lock, and names a wrong architecture and, for 1.35, cgroup v1", async () => {
  const workers = [{ ...spec.workers[0], architecture: "arm64" }];
  writeFileSync(at("next.yaml"), stringify({ ...spec, name: "next", kubernetesVersion: "1.35.0", workers }));
  const { output } = await doctor("next.yaml");
  expect(output).toMatch(/w1: the host check "architecture" failed/);
  const isOld = (await on(lab, "w1", "stat -fc %T /sys/fs/cgroup")) === "tmpfs";
  expect(/cgroup v1.*\s+fix: .*allowCgroupV1/.test(output)).toBe(isOld);
});

test("a node that cannot pull says why", async () => {
  changed((edited) => Object.assign(edited, { ignoreHostChecks: ["mirror"] }));
  const [make, undo] = iptables("OUTPUT -p tcp --dport 5000 -j REJECT --reject-with tcp-reset");
  await on(lab, "cp1", make);
  expect(await run(UP, false)).toMatch(
    /cp1: containerd cannot pull \S+\s+cause: .*connection refused\s+fix: +check that the mirror is on/,
  );
  await on(lab, "cp1", undo);
});

/** kubeadm by itself would wait for minutes, and then blame a time-out. */
async function failsEarly(pattern: RegExp) {
  const output = await run(UP, false);
  expect(output).toMatch(pattern);
  expect(output).not.toMatch(/timed out|not healthy after/);
}

test("an API server that crashes is named with its last lines", async () => {
  changed((edited) => Object.assign(edited.apiServer, { extraArgs: { "no-such-flag": 1 } }));
  await failsEarly(
    /cp1: kube-apiserver keeps exiting, as a flag is wrong\s+cause: [\s\S]*unknown flag: --no-such-flag/,
  );
});

test("a kubelet whose cgroup driver differs from the runtime's is named", async () => {
  lab.writeSpec(spec);
  const file = "/etc/systemd/system/kubelet.service.d/site.conf";
  await on(
    lab,
    "cp1",
    `mkdir -p $(dirname ${file}); printf '[Service]\\nEnvironmentFile=/etc/site.env\\n' > ${file}
    echo KUBELET_EXTRA_ARGS=--cgroup-driver=cgroupfs > /etc/site.env; systemctl daemon-reload`,
  );
  await failsEarly(/cp1: the node cannot come up, as the cgroup drivers differ/);
  await on(lab, "cp1", `rm ${file}; systemctl daemon-reload`);
});

test("an endpoint that leads to another server is named before the join", async () => {
  const [make, undo] = iptables("OUTPUT -t nat -p tcp --dport 6443 -j DNAT --to 10.78.0.5:5000");
  await on(lab, "w1", make);
  await failsEarly(/w1: cannot use the endpoint api.site.test:6443\s+cause: .*x509/);
  await on(lab, "w1", undo);
});

test("a port that is blocked between nodes is named", async () => {
  changed((edited) => Object.assign(edited, { ignoreHostChecks: ["firewall"] }));
  const [make, undo] = iptables("INPUT -i eth1 -p tcp --dport 10250 -j DROP");
  await on(lab, "w1", make);
  await failsEarly(/w1: cp1 cannot reach its kubelet at 10.78.0.21:10250\s+cause: a firewall/);
  await on(lab, "w1", undo);
});

test("with the faults gone, the cluster comes up on the inner network, in both families", async () => {
  lab.writeSpec(spec);
  await run(UP, true);
  await expectClean(lab);
  // The operator side reaches the API only by the outer address, which certSANs names.
  await lab.saveKubeconfig();
  writeFileSync(at("outer"), readFileSync(at("kubeconfig"), "utf8").replace("api.site.test", lab.address("cp1")));
  const admin = (words: string) => on(lab, "cp1", `kubectl --kubeconfig /etc/kubernetes/admin.conf ${words}`);
  expect(
    await lab.must(["kubectl", "--kubeconfig", at("outer"), "get", "nodes", "-l", "line=paint", "-o", "name"]),
  ).toBe("node/cp1\nnode/w1\n");
  expect(await admin("get node/w1 -o jsonpath='{.status.addresses[*].address}'")).toBe("10.78.0.21 fd78::21 w1");
  expect(await admin("get endpointslice/kubernetes -o jsonpath='{.endpoints[0].addresses[0]}'")).toBe("10.78.0.11");
  const outer = Object.assign(Object.create(lab), {
    must: (argv: string[], options = {}) =>
      lab.must([...argv.slice(0, 1), "--kubeconfig", at("outer"), ...argv.slice(1)], options),
  });
  expect(await checkPods(outer, { nodes: ["cp1", "w1"] })).toHaveLength(6);
  const six = await admin("-n lab-check get pod/web-w1 -o jsonpath='{.status.podIPs[1].ip}'");
  expect(await admin(`-n lab-check exec web-cp1 -- wget -qO- 'http://[${six}]:8080'`)).toBe("w1");
});

test("Secrets are encrypted and audited, options reach their pods, and no proxy does", async () => {
  const kubectl = "kubectl --kubeconfig /etc/kubernetes/admin.conf";
  await on(lab, "cp1", `${kubectl} create secret generic probe --from-literal a=plain-in-etcd`);
  await on(
    lab,
    "cp1",
    "cd /var/lib/etcd/member/wal; grep -qa k8s:enc:secretbox:v1:first *.wal; ! grep -qa plain-in-etcd *.wal",
  );
  expect(await on(lab, "cp1", "cat /var/log/kubernetes/audit/audit.log")).toContain('"name":"probe"');
  expect(await on(lab, "cp1", "cat /etc/kubernetes/manifests/kube-scheduler.yaml")).toMatch(
    /--v=1[\s\S]*mountPath: \/site/,
  );
  expect(await on(lab, "cp1", "cat /etc/kubernetes/manifests/*")).not.toMatch(/_proxy/i);
  expect(await on(lab, "w1", "tr '\\0' ' ' < /proc/$(pidof containerd)/environ")).toMatch(
    /HTTPS_PROXY=http.* NO_PROXY=\S*10.78.0.5,api.site.test,10.244.0.0/,
  );
  changed((edited) => Object.assign(edited.apiServer, { encryptionKeys: [] }));
  expect(await run(["preview"], false)).toContain("the encryption key first cannot be changed or removed");
});

test("a new certificate name and audit policy reach a running API server", async () => {
  changed(({ apiServer }) =>
    Object.assign(apiServer, { certSANs: ["new.site.test"], audit: { policy: { rules: [{ level: "Metadata" }] } } }),
  );
  await run(UP, true);
  await on(
    lab,
    "cp1",
    "curl -s --cacert /etc/kubernetes/pki/ca.crt --resolve new.site.test:6443:127.0.0.1 https://new.site.test:6443/version",
  );
  await on(lab, "cp1", 'grep -q \'"resource":"nodes"\' /var/log/kubernetes/audit/audit.log');
  await expectClean(lab);
});

test("with its key file gone, a refresh forgets nothing", async () => {
  renameSync(at("locked"), at("moved"));
  expect(await run(["refresh", "--yes", "--expect-no-changes"], true)).toContain("there is no key to log in with");
  renameSync(at("moved"), at("locked"));
});

test("no secret is in the state, the output, the support archive, a journal or any process's arguments", async () => {
  expect(await doctor("--report", "support.tar.gz")).toMatchObject({ code: 0 });
  const archive = await lab.must(["tar", "-xzOf", "support.tar.gz"]);
  expect(archive).toMatch(/sandbox_image[\s\S]*kubelet\[/);
  const open = await lab.must(["pulumi", "stack", "export", "--show-secrets"]);
  const { outputs } = JSON.parse(open).deployment.resources.find(({ type }) => type.endsWith(":MirrorCredentials"));
  const [pull, push] = [outputs.pullPassword, outputs.pushPassword].map(({ plaintext }) => JSON.parse(plaintext));
  const onHosts = await Promise.all(
    HOSTS.map((host) => on(lab, host, "tr '\\0' '\\n' < /var/tmp/arguments | sort -u; journalctl -o cat")),
  );
  expect(onHosts[2]).toContain("/run/airlock/first-start.yaml");
  const places = { printed, archive, state: await lab.must(["pulumi", "stack", "export"]), hosts: onHosts.join() };
  for (const marker of Object.values(MARKERS)) expect(open).toContain(marker);
  for (const secret of [...Object.values(MARKERS), pull, push, btoa(`airlock-pull:${pull}`), "PRIVATE KEY"])
    expect(
      Object.keys(places).filter((place) => places[place].includes(secret)),
      secret,
    ).toEqual([]);
  expect(Object.values(places).join()).not.toMatch(/\b[a-z0-9]{6}\.[a-z0-9]{16}\b(?!\.)/);
});
