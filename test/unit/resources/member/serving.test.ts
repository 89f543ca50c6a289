import { webcrypto } from "node:crypto";
import { X509CertificateGenerator } from "@peculiar/x509";
import { afterEach, expect, test, vi } from "vitest";
import { compareServingCertificate, compareServingRequests } from "../../../../src/kubeadm/certs/serving";
import { kubeletProbes, servingIn } from "../../../../src/resources/member/serving";
import { FakeKube } from "../../../fakes/kube";
import { dns, ip, servingRequest } from "../../../support/signing-requests";
import { surveyOf } from "../../../support/survey";

const DAY_MS = 86_400_000;
const REQUESTS = "/apis/certificates.k8s.io/v1/certificatesigningrequests";
const node = { name: "w1", address: "192.0.2.21" };
const inputs = { node, settings: { network: {} }, access: { care: { renewWithinDays: 30 } } } as never;
const SAID = {
  trusted: "said error: You must be logged in to the server",
  none: "said Unable to connect to the server: remote error: tls: internal error",
  untrusted: "said tls: failed to verify certificate: x509: certificate signed by unknown authority",
  down: "said The connection to the server 192.0.2.21:10250 was refused",
};

async function stored(daysLeft: number, life = 365) {
  const algorithm = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
  const keys = (await webcrypto.subtle.generateKey(algorithm, false, ["sign", "verify"])) as CryptoKeyPair;
  const [notBefore, notAfter] = [daysLeft - life, daysLeft].map((days) => new Date(Date.now() + days * DAY_MS));
  const made = await X509CertificateGenerator.createSelfSigned({
    keys,
    signingAlgorithm: algorithm,
    notBefore,
    notAfter,
  });
  return `\nstored\n${made.toString("pem")}`;
}

async function asked(names = [dns("w1"), ip(node.address)]) {
  const request = await servingRequest("csr-a", "w1", names);
  return { ...request, metadata: { name: "csr-a", creationTimestamp: new Date().toISOString() } };
}

function findings(section: string, ...requests: never[]) {
  const state = servingIn(inputs, surveyOf({ "kubelet serving": section }), requests);
  const all = state ? [...compareServingCertificate(state), ...compareServingRequests(state)] : [];
  return all.map(({ found, disturbs }) => `${found.replace(/ on .*/, "")}, ${disturbs}`);
}

afterEach(() => vi.useRealTimers());

test("no answer from the probe, a kubelet that is down and a good certificate are no findings", async () => {
  for (const section of ["", SAID.down, SAID.trusted + (await stored(31)), SAID.trusted + (await stored(2, 10))])
    expect(findings(section)).toEqual([]);
});

test("a kubelet is restarted only if it is not asking", async () => {
  const request = (await asked()) as never;
  expect(findings(SAID.trusted + (await stored(90)), request)).toEqual(["pending, nothing"]);
  expect(findings(SAID.trusted + (await stored(20)), request)).toEqual(["expires, nothing", "pending, nothing"]);
  expect(findings(SAID.none)).toEqual(["missing, nothing"]);
  expect(findings(SAID.none + (await stored(-1)))).toEqual(["expired, nothing"]);
  expect(findings(SAID.trusted + (await stored(20)))).toEqual(["expires, kubelet restart"]);
  expect(findings(SAID.trusted)).toEqual(["missing, kubelet restart"]);
  expect(findings(`${SAID.down}\nstored`)).toEqual(["damaged, kubelet restart"]);
  expect(findings(SAID.untrusted + (await stored(90)))).toEqual([
    "not trusted: certificate signed by unknown authority, kubelet restart",
  ]);
});

function waiting(request: object) {
  const api = new FakeKube();
  api.put("/api/v1/nodes/w1", { metadata: { name: "w1" } });
  api.put(`${REQUESTS}/csr-a`, request);
  const write = vi.spyOn(api, "write").mockResolvedValue(undefined);
  const step = { inputs, connection: { run: async () => SAID.none }, applyPolicy: (all) => all };
  const [probe] = kubeletProbes({ clockOffset: 0 }, step as never);
  return { api, write, probe: () => probe(api) };
}

test("a kubelet that asks for another address fails the run early, with the reason, and gets no approval", async () => {
  const { probe, write } = waiting(await asked([dns("w1"), ip("192.0.2.99")]));
  expect(await probe()).toContain("no request of system:node:w1 can be approved");
  vi.setSystemTime(Date.now() + 60_000);
  await expect(probe()).rejects.toThrow(/csr-a is not approved: it asks for IP:192.0.2.99/);
  expect(write).not.toHaveBeenCalled();
});

test("an approved request that is not signed names the controller manager, and its own words if it fails", async () => {
  const request = await asked();
  const { api, probe, write } = waiting(request);
  expect(await probe()).toContain("kube-controller-manager has not signed");
  expect(write).toHaveBeenCalledWith("replace", `${REQUESTS}/csr-a/approval`, expect.anything());
  api.put(`${REQUESTS}/csr-a`, { ...request, status: { conditions: [{ type: "Failed", message: "no such key" }] } });
  await expect(probe()).rejects.toThrow("signing it failed: no such key");
});
