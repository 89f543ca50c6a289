import { expect, test } from "vitest";
import { parse } from "yaml";
import { UNKNOWN } from "../../../../src/base";
import { parseCluster } from "../../../../src/spec/checks/cluster";
import { withProfile } from "../../../../src/spec/cis";
import { formatPath } from "../../../../src/spec/problems";
import { planOf, smallCluster } from "../../../support/cluster-file";

const FOLDER = "/etc/airlock/kubeadm/api-server";
const specOf = (changes: object) => parseCluster({ ...smallCluster, ...changes });
const problemsIn = (changes: object) =>
  specOf(changes).problems.map(({ path, message }) => `${formatPath(path)}: ${message}`);
const jwt = (issuer: object = {}, username: object = { claim: "email", prefix: "" }) => ({
  jwt: [{ issuer: { url: "https://login.example", audiences: ["a"], ...issuer }, claimMappings: { username } }],
});
const authorizers = (...more: object[]) => ({ authorizers: [{ type: "Node" }, { type: "RBAC" }, ...more] });

test.each([
  [{ authentication: jwt({ url: "http://login.example" }) }, /issuer.url: must be an https/],
  [{ authentication: jwt({ certificateAuthority: "./ca.pem" }) }, /use certificateAuthorityFile/],
  [{ authentication: jwt({}, { claim: "email" }) }, /username.prefix: is required with claim/],
  [{ authentication: jwt(), extraArgs: { "oidc-issuer-url": "a" } }, /oidc-issuer-url: cannot be combined/],
  [{ authentication: { anonymous: { enabled: false } } }, /would keep restarting it/],
  [{ authentication: { anonymous: { enabled: true, conditions: [{ path: "/livez" }] } } }, /would keep restarting it/],
  [{ authorization: { authorizers: [{ type: "RBAC" }] } }, /must have Node and RBAC/],
  [{ authorization: authorizers({ type: "Webhook" }) }, /authorizers\[2\].webhook: is required/],
  [
    {
      authorization: authorizers({
        type: "Webhook",
        webhook: { connectionInfo: { kubeConfigFile: `${FOLDER}/files/a` } },
      }),
    },
    /kubeConfigFile: apiServer.files has no file of that name/,
  ],
  [{ admission: { enable: ["EventRatelimit"] } }, /did you mean "EventRateLimit"/],
  [{ admission: { disable: ["NodeRestriction"] } }, /is also turned on/],
  [{ admission: { enable: ["AlwaysPullImages"] } }, /overrides the image policy/],
  [{ admission: { podSecurity: { defaults: { enforce: "restrictd" } } } }, /did you mean "restricted"/],
])("%j is refused", (apiServer, message) => {
  expect(problemsIn({ apiServer })).toEqual([expect.stringMatching(message)]);
});

test.each([
  ["1.31.4", "v1beta1"],
  ["1.34.3", "v1"],
])(
  "Kubernetes %s gets files of version %s, and the flags and the volume for them",
  async (kubernetesVersion, version) => {
    const admission = { enable: ["DenyServiceExternalIPs"], podSecurity: { defaults: { enforce: "baseline" } } };
    const apiServer = {
      authentication: jwt({ audiences: ["a", "b"] }),
      authorization: authorizers(),
      admission,
      files: [{ name: "a", content: "hidden" }],
    };
    const [{ files }] = (await planOf({ kubernetesVersion, apiServer })).nodes;
    const read = (name: string) => parse(files[`${FOLDER}/${name}.yaml`]);
    expect(read("authentication")).toMatchObject({
      apiVersion: `apiserver.config.k8s.io/${version}`,
      jwt: [{ issuer: { audienceMatchPolicy: "MatchAny" } }],
    });
    expect(read("authorization").authorizers.map(({ name }) => name)).toEqual(["node", "rbac"]);
    expect(read("admission").plugins[0].configuration.exemptions.namespaces).toEqual(["kube-system"]);
    expect(files["/etc/airlock/kubeadm/init.yaml"]).toContain("NodeRestriction,DenyServiceExternalIPs");
    expect(files["/etc/airlock/kubeadm/init.yaml"]).toContain(`hostPath: ${FOLDER}`);
    expect(JSON.stringify(files)).not.toContain("hidden");
  },
);

test("with no profile the options stay as they are, and with it what the spec states wins", () => {
  const plain = specOf({}).value;
  expect(withProfile(plain)).toEqual(plain);
  const audit = { policy: { rules: [{ level: "RequestResponse" }] }, maxDays: 90 };
  const { apiServer, kubelet } = withProfile(
    specOf({ profile: "cis", apiServer: { audit }, kubelet: { maxPods: 5 } }).value,
  );
  expect(apiServer).toMatchObject({ audit, extraArgs: { profiling: false } });
  expect(kubelet).toMatchObject({ maxPods: 5, serverTLSBootstrap: true });
  expect(withProfile(specOf({ profile: "cis", kubelet: UNKNOWN }).value).kubelet).toBe(UNKNOWN);
});

test.each([
  [{ scheduler: { extraArgs: { "bind-address": "0.0.0.0" } } }, "1.4.2"],
  [{ apiServer: { extraArgs: { profiling: "true" } } }, "1.2.15"],
  [{ apiServer: { audit: { policy: {}, maxDays: 7 } } }, "1.2.17"],
  [{ apiServer: { admission: { disable: ["ServiceAccount"] } } }, "1.2.12"],
  [{ kubelet: { serverTLSBootstrap: false } }, "1.2.5"],
  [{ kubeletArgs: { "anonymous-auth": true } }, "4.2.1"],
  [{ workers: [{ ...smallCluster.workers[0], kubelet: { readOnlyPort: 10255 } }] }, "4.2.4"],
  [{ patches: [{ target: "kubeletconfiguration", patch: { rotateCertificates: false } }] }, "4.2.10"],
  [
    {
      patches: [
        {
          target: "kubeletconfiguration",
          type: "json",
          patch: [{ op: "add", path: "/authentication/anonymous", value: { enabled: true } }],
        },
      ],
    },
    "4.2.1",
  ],
  [{ apiServer: { extraArgs: { "tls-cipher-suites": "TLS_AES_128_GCM_SHA256,TLS_RSA_WITH_RC4_128_SHA" } } }, "1.2.29"],
  [{ apiServer: { extraArgs: { "audit-log-path": "" } } }, "1.2.16"],
  [{ kubeProxy: { metricsBindAddress: "0.0.0.0:10249" } }, "4.3.1"],
])("%j fails check %s, unless that is an exception", (changes, check) => {
  expect(problemsIn(changes)).toEqual([]);
  expect(problemsIn({ ...changes, profile: "cis" })).toEqual([expect.stringContaining(`fails check ${check} `)]);
  expect(problemsIn({ ...changes, profile: "cis", profileExceptions: [check] })).toEqual([]);
});

test("pools get the right to approve certificates only when the spec says so", () => {
  for (const signed of [{ profile: "cis" }, { kubelet: { serverTLSBootstrap: true } }]) {
    expect(problemsIn({ ...signed, allowPools: true })).toEqual([
      expect.stringMatching(/^allowPools: .*poolsApproveCertificates/),
    ]);
    expect(problemsIn({ ...signed, allowPools: true, poolsApproveCertificates: true })).toEqual([]);
  }
  expect(problemsIn({ allowPools: true })).toEqual([]);
});
