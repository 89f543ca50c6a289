import { randomBytes } from "node:crypto";
import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { parse } from "yaml";
import { checkout } from "../lab/cache";
import { must } from "../lab/command";
import { Lab, type Spec } from "../lab/lab";
import { checkPods } from "../lab/pods";
import { builtIssuer, kubeBench } from "../lab/sources/audit";
import { eventually } from "../lab/wait";
import {
  apply,
  DESTROY,
  editSpec,
  expectClean,
  expectReady,
  fails,
  on,
  preview,
  succeeds,
  UP,
  up,
} from "../support/stack";

// A plain cluster becomes the site of examples/hardened, and is then built anew as one. The tests run in order.

const NODES = ["cp1", "w1"];
const FOLDER = "/etc/airlock/kubeadm/api-server";
let lab: Lab;
let hardened: Spec;
let issuer: string;

const at = (name: string) => join(lab.folder, name);
const put = async (host: string, script: string, input: Buffer) =>
  expect(await lab.ssh(host, script, { input })).toMatchObject({ code: 0 });

beforeAll(async () => {
  const [bench, server] = [await kubeBench(), await builtIssuer()];
  lab = await Lab.start({ name: "hardened", hosts: NODES });
  editSpec(lab, (spec) => Object.assign(spec, { mirror: undefined }));
  await lab.bundle();
  await must(["tar", "-cf", at("checks.tar"), "-C", bench.checks, "config.yaml", "cis-1.12"]);
  for (const host of NODES) {
    await put(host, "cat > /opt/kube-bench; chmod +x /opt/kube-bench", readFileSync(bench.program));
    await put(host, "mkdir /opt/checks; tar -xC /opt/checks", readFileSync(at("checks.tar")));
  }
  const subject = ["-subj", "/CN=issuer", "-addext", `subjectAltName=IP:${lab.address("w1")}`, "-days", "2"];
  const files = ["-keyout", at("key.pem"), "-out", at("site-ca.pem")];
  await must(["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", ...subject, ...files]);
  await put("w1", "cat > /opt/issuer; chmod +x /opt/issuer", readFileSync(server));
  await put(
    "w1",
    "cat > /opt/issuer.pem",
    Buffer.concat(["key.pem", "site-ca.pem"].map((name) => readFileSync(at(name)))),
  );
  await on(lab, "w1", `systemd-run /opt/issuer ${lab.address("w1")}:8443 /opt/issuer.pem /opt/issuer.pem`);
  issuer = `https://${lab.address("w1")}:8443/oidc`;

  const folder = join(checkout, "examples/hardened");
  cpSync(join(folder, "sshd.conf"), at("sshd.conf"));
  const key = `"${randomBytes(32).toString("base64")}"`;
  const { profile, os, apiServer, kubelet } = parse(
    readFileSync(join(folder, "cluster.yaml"), "utf8").replace("!config encryptionKey", key),
  );
  Object.assign(apiServer.authentication.jwt[0].issuer, { url: issuer, certificateAuthorityFile: "./site-ca.pem" });
  const plain = lab.spec();
  hardened = {
    ...plain,
    ...{ mirror: undefined, profile, apiServer, kubelet: { ...plain.kubelet, ...kubelet } },
    os: { ...os, hostsEntries: undefined, timeServers: undefined },
  };
});
afterAll(() => lab?.down());

/** The numbers of the checks by kube-bench's verdict, which is FAIL only for an automated one. */
async function audit() {
  const results: Record<string, Set<string>> = { PASS: new Set(), FAIL: new Set(), WARN: new Set(), INFO: new Set() };
  for (const [host, targets] of Object.entries({ cp1: "master,etcd,controlplane,node", w1: "node" })) {
    const report = await on(lab, host, `/opt/kube-bench run -D /opt/checks --benchmark cis-1.12 -s ${targets} --json`);
    for (const { tests } of JSON.parse(report).Controls)
      for (const { test_number, status } of tests.flatMap((group) => group.results)) results[status].add(test_number);
  }
  const passed = [...results.PASS].filter((check) => !results.FAIL.has(check) && !results.WARN.has(check));
  return { passed, failed: [...results.FAIL], manual: [...results.WARN] };
}

/** The page of the manual says of each check what kube-bench finds on the example's site. */
async function expectToPassAudit() {
  const { passed, failed, manual } = await audit();
  console.log(`kube-bench: ${passed.length} pass, ${failed.length} fail, ${manual.length} to check by hand: ${manual}`);
  expect(failed).toEqual([]);
  const page = readFileSync(join(checkout, "docs/reference/cis.md"), "utf8");
  const rows = [...page.matchAll(/^\| ([1-4]\.[\d.]+) +\|[^|]+\|[^|]+\| (\w[^|]*?) +\|/gm)];
  expect(rows.map(([, check]) => check).sort()).toEqual([...passed, ...manual].sort());
  expect(
    rows.filter(([, check, state]) => state.startsWith("Met") && !passed.includes(check)).map(([row]) => row),
  ).toEqual([]);
}

async function logIn() {
  const curl = (...args: string[]) => lab.must(["curl", "-sS", "--noproxy", "*", "--cacert", "site-ca.pem", ...args]);
  const query =
    "client_id=kubernetes&response_type=code&scope=openid+email+groups&state=s&redirect_uri=http://127.0.0.1/";
  const redirect = await curl("-o", "/dev/null", "-w", "%{redirect_url}", `${issuer}/authorize?${query}`);
  const form = `client_id=kubernetes&client_secret=client-secret&grant_type=authorization_code&code=${encodeURIComponent(new URL(redirect).searchParams.get("code"))}`;
  return JSON.parse(await curl("-d", form, `${issuer}/token`)).id_token;
}

const withToken = (token: string, ...args: string[]) =>
  lab.run([
    "kubectl",
    "--kubeconfig=/dev/null",
    `--server=https://${lab.address("cp1")}:6443`,
    "--insecure-skip-tls-verify",
    `--token=${token}`,
    ...args,
  ]);

const runPrivileged = (name: string) =>
  lab.run(["kubectl", "run", name, "--privileged", `--image=${lab.busybox}`, "--dry-run=server"]);

test("a cluster with no profile fails kube-bench, and a stricter mode there is no drift", async () => {
  await up(lab);
  const { passed, failed } = await audit();
  console.log(`kube-bench with no profile: ${passed.length} pass, ${failed.length} fail: ${failed}`);
  expect(failed).toEqual(expect.arrayContaining(["1.1.12", "1.2.5", "1.2.15", "1.2.16", "1.3.2", "1.4.1", "4.1.1"]));
  await eventually("a service account", 60, async () => expect((await runPrivileged("a")).code).toBe(0));
  await on(
    lab,
    "cp1",
    "chmod 600 /etc/systemd/system/kubelet.service /var/lib/kubelet/config.yaml /etc/containerd/config.toml; chmod 400 /etc/kubernetes/manifests/*",
  );
  await expectClean(lab);
  await on(lab, "cp1", "chmod 644 /usr/local/bin/runc");
  expect((await preview(lab)).drift).toEqual({ "cp1: /usr/local/bin/runc mode": "644 => 755" });
});

test("with the profile, the running cluster passes every automated check", async () => {
  lab.writeSpec(hardened);
  await up(lab);
  await expectReady(lab, NODES);
  await expectClean(lab);
  await expectToPassAudit();
  await checkPods(lab);
  expect(await on(lab, "cp1", "grep -c web-w1 /var/log/kubernetes/audit/audit.log")).not.toBe("0");
});

test("a person logs in through the issuer, and has only the rights that her group is given", async () => {
  const token = await logIn();
  const { stdout } = await eventually("the issuer's keys", 60, async () => {
    const result = await withToken(token, "auth", "whoami", "--output=json");
    expect(result).toMatchObject({ code: 0 });
    return result;
  });
  expect(JSON.parse(stdout).status.userInfo).toMatchObject({
    username: "oidc:jane.doe@example.com",
    groups: expect.arrayContaining(["oidc:engineering"]),
  });
  expect((await withToken(token, "get", "pods")).stderr).toContain("Forbidden");
  await apply(lab, {
    ...{ apiVersion: "rbac.authorization.k8s.io/v1", kind: "ClusterRoleBinding", metadata: { name: "engineers" } },
    roleRef: { apiGroup: "rbac.authorization.k8s.io", kind: "ClusterRole", name: "view" },
    subjects: [{ apiGroup: "rbac.authorization.k8s.io", kind: "Group", name: "oidc:engineering" }],
  });
  await eventually("the binding", 20, async () => expect((await withToken(token, "get", "pods")).code).toBe(0));
  expect((await withToken(`${token.slice(0, -8)}AAAAAAAA`, "get", "pods")).stderr).toMatch(/logged in|Unauthorized/);
});

test("a privileged pod is refused, and again after Pod Security was weakened by hand", async () => {
  expect((await runPrivileged("b")).stderr).toContain('violates PodSecurity "baseline:latest"');
  await on(
    lab,
    "cp1",
    `sed -i 's/enforce: baseline/enforce: privileged/' ${FOLDER}/admission.yaml; pkill -KILL -x kube-apiserver`,
  );
  await eventually("the weakened API server", 120, async () => expect((await runPrivileged("b")).code).toBe(0));
  await on(lab, "cp1", "chown root /var/lib/etcd; chmod 644 /etc/kubernetes/pki/ca.key /etc/kubernetes/admin.conf");
  await on(
    lab,
    "w1",
    "chmod 644 /etc/systemd/system/kubelet.service; echo 'readOnlyPort: 10255' >> /var/lib/kubelet/config.yaml",
  );
  expect((await preview(lab)).drift).toMatchObject({
    [`cp1: ${FOLDER}/admission.yaml plugins[PodSecurity].configuration.defaults.enforce`]: "privileged => baseline",
    "cp1: /var/lib/etcd owner": "root:etcd => etcd:etcd",
    "cp1: /etc/kubernetes/pki/ca.key mode": "644 => 600",
    "cp1: /etc/kubernetes/admin.conf mode": "644 => 600",
    "w1: /etc/systemd/system/kubelet.service mode": "644 => 600",
    "w1: /var/lib/kubelet/config.yaml readOnlyPort": "10255 => (not set)",
  });
  await up(lab);
  expect((await runPrivileged("b")).stderr).toContain("violates PodSecurity");
  await eventually("a clean preview", 90, () => expectClean(lab));
});

const WEBHOOK = {
  ...{
    timeout: "1s",
    failurePolicy: "Deny",
    subjectAccessReviewVersion: "v1",
    matchConditionSubjectAccessReviewVersion: "v1",
  },
  connectionInfo: { type: "KubeConfigFile", kubeConfigFile: `${FOLDER}/files/policy.conf` },
};

function withWebhook(expression: string) {
  const webhook = { ...WEBHOOK, matchConditions: [{ expression }] };
  const content = JSON.stringify({
    ...{ apiVersion: "v1", kind: "Config", "current-context": "a" },
    clusters: [{ name: "a", cluster: { server: "https://127.0.0.1:1" } }],
    users: [{ name: "a", user: { token: "marker-of-the-webhook" } }],
    contexts: [{ name: "a", context: { cluster: "a", user: "a" } }],
  });
  const authorization = {
    authorizers: [{ type: "Webhook", name: "policy", webhook }, { type: "Node" }, { type: "RBAC" }],
  };
  lab.writeSpec({
    ...hardened,
    apiServer: { ...hardened.apiServer, authorization, files: [{ name: "policy.conf", content }] },
  });
}

test("an authorizer that the API server refuses is rolled back, and a sound one decides", async () => {
  withWebhook("request.usr ==");
  expect(await fails(lab, UP)).toMatch(/kube-apiserver keeps exiting.*It was rolled back, and is healthy again/);
  withWebhook("request.user.startsWith('oidc:')");
  const output = await up(lab);
  const token = await logIn();
  await eventually("the webhook to deny", 60, async () =>
    expect((await withToken(token, "get", "pods")).stderr).toContain("127.0.0.1:1"),
  );
  expect(output + (await lab.must(["pulumi", "stack", "export"]))).not.toContain("marker-of-the-webhook");
  await eventually("a clean preview", 90, () => expectClean(lab));
});

test("a new cluster passes too, and leaves nothing of the profile when it is decommissioned", async () => {
  await succeeds(lab, DESTROY);
  lab.writeSpec(hardened);
  await up(lab);
  await expectClean(lab);
  await expectToPassAudit();
  await succeeds(lab, DESTROY, { AIRLOCK_DECOMMISSION: "airlock-cluster/dev" });
  const left = "getent passwd etcd; ls -d /var/lib/airlock /var/log/kubernetes /etc/ssh/sshd_config.d/10-site.conf";
  expect((await lab.ssh("cp1", left)).stdout).toBe("");
});
