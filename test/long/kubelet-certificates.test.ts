import { X509Certificate } from "node:crypto";
import { afterAll, beforeAll, expect, test } from "vitest";
import { Lab, type Spec } from "../lab/lab";
import { installPlugins } from "../lab/operator/plugins";
import { builtMetricsServer, metricsServer } from "../lab/upstream/addons";
import { eventually } from "../lab/wait";
import { dns, ip, servingRequest } from "../support/signing-requests";
import { editSpec, expectClean, kubectl, on, succeeds, up } from "../support/stack";
import { age, expire } from "./ageing";
import { kubeletStarts, poolStack } from "./kubelets";

// A cluster whose kubelets have signed certificates from the start. w2 is in the pool of another stack.

const FILE = "/var/lib/kubelet/pki/kubelet-server-current.pem";
let lab: Lab;
let line: Lab;
let spec: Spec;

/** The certificate that a kubelet presents, once openssl has verified it for the node's address. */
async function served(host: string) {
  const address = lab.address(host);
  const script = `openssl s_client -connect ${address}:10250 -CAfile /dev/fd/3 -verify_ip ${address} -verify_return_error 3<<< "$0" < /dev/null`;
  const ca = await on(lab, "cp1", "cat /etc/kubernetes/pki/ca.crt");
  return new X509Certificate(await lab.must(["bash", "-c", script, ca]));
}
const daysLeft = async (host: string) => Math.round((Date.parse((await served(host)).validTo) - Date.now()) / 864e5);

const pending = async () =>
  (await kubectl(lab, "get", "csr")).items
    .filter(({ status }) => !status.conditions)
    .map(({ metadata }) => metadata.name);

/** As on a site where nobody has run pulumi up: the kubelet itself asks for the next certificate. */
async function letAge(host: string, days: number) {
  await age(lab, host, "cp1", FILE, days);
  await on(lab, host, "systemctl restart kubelet");
  await eventually("the kubelet to ask", 60, async () => expect(await pending()).not.toEqual([]));
}

async function shown(stack: Lab) {
  const output = await succeeds(stack, ["preview"]);
  console.log(output);
  return output;
}

beforeAll(async () => {
  await builtMetricsServer();
  lab = await Lab.start({ name: "serving", hosts: ["cp1", "cp2", "w1", "w2"] });
  await installPlugins(lab.home);
  line = (await poolStack(lab, ["w2"])).stack;
  const { addon, archives } = await metricsServer(lab.folder, []);
  spec = editSpec(lab, (edited) => {
    Object.assign(edited, {
      mirror: undefined,
      allowPools: true,
      poolsApproveCertificates: true,
      endpoint: lab.address("cp1"),
      addons: [addon],
    });
    edited.workers.pop();
    edited.upstream.archives = archives;
    edited.kubelet.serverTLSBootstrap = true;
    edited.apiServer = { extraArgs: { "kubelet-certificate-authority": "/etc/kubernetes/pki/ca.crt" } };
  });
  await lab.bundle({ PATH: `${lab.home}/bin:${process.env.PATH}` });
  await up(lab);
}, 60 * 60_000);
afterAll(() => lab?.down());

test("the first control plane and the joined nodes serve certificates of the cluster's CA", async () => {
  for (const host of ["cp1", "cp2", "w1"])
    expect((await served(host)).subjectAltName).toBe(`DNS:${host}, IP Address:${lab.address(host)}`);
  expect(await pending()).toEqual([]);
  await expectClean(lab);
});

test("a pool of another stack gets its certificate, and may approve no client's", async () => {
  await up(line);
  expect(await daysLeft("w2")).toBe(365);
  await expectClean(line);
  await up(lab);
  const may = async (signer: string) => {
    const resourceAttributes = {
      verb: "approve",
      group: "certificates.k8s.io",
      resource: "signers",
      name: `kubernetes.io/${signer}`,
    };
    const spec = { user: "system:serviceaccount:kube-system:airlock-pools", resourceAttributes };
    const input = JSON.stringify({ apiVersion: "authorization.k8s.io/v1", kind: "SubjectAccessReview", spec });
    return JSON.parse(await lab.must(["kubectl", "create", "-f", "-", "-o", "json"], { input })).status.allowed;
  };
  expect([await may("kubelet-serving"), await may("kube-apiserver-client")]).toEqual([true, false]);
});

test("metrics-server needs no insecure flag", async () => {
  const { spec: deployed } = await kubectl(lab, "get", "deployment/metrics-server", "-n", "kube-system");
  expect(deployed.template.spec.containers[0].args.join(" ")).not.toContain("insecure");
  await eventually("kubectl top", 120, async () =>
    expect(await lab.must(["kubectl", "top", "nodes"])).toMatch(/cp1 +\d+m[\s\S]*w1 +\d+m[\s\S]*w2 +\d+m/),
  );
});

test("a renewal is approved with no restart, and the forged requests beside it are not", async () => {
  await letAge("w1", 20);
  const own = [dns("w1"), ip(lab.address("w1"))];
  const asNode = async (request: object) => {
    const create = "kubectl --kubeconfig /etc/kubernetes/kubelet.conf create --validate=false -f -";
    expect(await lab.ssh("w1", create, { input: JSON.stringify(request) })).toMatchObject({ code: 0 });
  };
  await asNode(await servingRequest("other-address", "w1", [...own, ip(lab.address("cp1"))]));
  await asNode(await servingRequest("other-name", "w1", [...own, dns("kubernetes.default")]));
  await asNode(await servingRequest("other-node", "w1", [dns("cp1"), ip(lab.address("cp1"))]));
  await lab.must(["kubectl", "create", "-f", "-"], {
    input: JSON.stringify(await servingRequest("other-user", "w1", own)),
  });
  const forged = ["other-address", "other-name", "other-node", "other-user"];
  try {
    const starts = await kubeletStarts(lab, ["cp1", "w1"]);
    const output = await shown(lab);
    expect(output).toMatch(
      /w1: certificate \S+server-current.pem\s+found: +expires on .*\s+wanted: .*\s+disturbs: nothing/,
    );
    expect(output).toMatch(/w1: its kubelet's request for a serving certificate\s+found: +pending/);
    for (const why of [`IP:${lab.address("cp1")}`, "DNS:kubernetes.default", "DNS:cp1", "kubernetes-admin"])
      expect(output).toMatch(new RegExp(`not approved: .*${why}`));
    expect(await up(lab)).toContain("w1: its kubelet's serving certificate is renewed");
    expect([await daysLeft("w1"), await pending(), await kubeletStarts(lab, ["cp1", "w1"])]).toEqual([
      365,
      forged,
      starts,
    ]);
  } finally {
    await lab.must(["kubectl", "certificate", "deny", ...forged]);
  }
  await expectClean(lab);
});

test("an early renewal, and one in the pool after the certificate has expired, restart nothing", async () => {
  await letAge("cp1", 35);
  await letAge("w2", -3);
  await eventually("both to ask", 60, async () => expect(await pending()).toHaveLength(2));
  const logs = await lab.run(["kubectl", "get", "--raw", "/api/v1/nodes/w2/proxy/healthz"]);
  expect(logs.stderr).toContain("tls: internal error");
  const starts = await kubeletStarts(lab, ["cp1", "w2"]);
  expect(await shown(line)).toMatch(/found: +expired on/);
  await up(lab);
  expect(await pending()).toHaveLength(1);
  await up(line);
  expect([await daysLeft("cp1"), await daysLeft("w2"), await kubeletStarts(lab, ["cp1", "w2"])]).toEqual([
    365,
    365,
    starts,
  ]);
});

test("a kubelet whose file is gone or damaged is restarted to ask again", async () => {
  await on(lab, "w1", `rm ${FILE}`);
  await on(lab, "cp1", `echo broken > ${FILE}; systemctl restart kubelet`);
  const output = await shown(lab);
  for (const found of ["missing", "damaged"])
    expect(output).toMatch(new RegExp(`found: +${found}\\s+wanted: .*\\s+disturbs: kubelet restart`));
  await up(lab);
  for (const host of ["cp1", "w1"])
    expect((await served(host)).serialNumber).toBe(
      new X509Certificate(await on(lab, host, `cat ${FILE}`)).serialNumber,
    );
  await expectClean(lab);
});

test("a site that was off until all its certificates expired comes back with one pulumi up", async () => {
  const hosts = ["cp1", "cp2", "w1"];
  await Promise.all(hosts.map((host) => expire(lab, host, "cp1")));
  await Promise.all(hosts.map((host) => lab.powerOff(host)));
  await Promise.all(hosts.map((host) => lab.boot(host)));
  await up(lab);
  expect(await Promise.all(hosts.map(daysLeft))).toEqual([365, 365, 365]);
});

test("turning it off passes an API server that still verifies kubelets, and takes the pools' right to approve away", async () => {
  editSpec(lab, () => Object.assign(spec, { apiServer: undefined, kubelet: lab.spec().kubelet }), spec);
  await up(lab);
  await up(line);
  await expect(served("w2")).rejects.toThrow(/self.signed/);
  expect(JSON.stringify(await kubectl(lab, "get", "clusterrole/airlock-pools"))).not.toContain("certificate");
});
