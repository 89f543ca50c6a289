import {
  BasicConstraintsExtension,
  Extension,
  ExtensionsAttribute,
  SubjectAlternativeNameExtension,
} from "@peculiar/x509";
import { expect, test } from "vitest";
import {
  noticeRefusal,
  objectionTo,
  requestsOf,
  requestsOfStrangers,
} from "../../../../src/kubeadm/certs/serving-requests";
import { fc } from "../../../support/property";
import { type Asked, dns, ip, servingRequest } from "../../../support/signing-requests";

const node = { name: "w1", address: "192.0.2.21", secondAddress: "fd00::1:0:0:21" };
const OWN = [dns("w1"), ip("192.0.2.21"), ip("fd00:0:0:0:1:0:0:21")];
const good = () => servingRequest("a", "w1", OWN);
const withSpec = async (spec: object) => {
  const request = await good();
  return { ...request, spec: { ...request.spec, ...spec } };
};

test("what the node's kubelet asks for is approved, with either kind of key", async () => {
  expect(objectionTo(await good(), node)).toBeUndefined();
  const usages = ["server auth", "key encipherment", "digital signature"];
  expect(objectionTo(await withSpec({ usages }), node)).toBeUndefined();
});

test.each([
  [{ signerName: "kubernetes.io/kube-apiserver-client" }, "its signer is"],
  [{ username: "system:node:w2" }, "it comes from system:node:w2"],
  [{ groups: ["system:authenticated"] }, "not in the group system:nodes"],
  [{ usages: ["digital signature", "server auth", "client auth"] }, "its usages are client auth,"],
  [{ usages: undefined }, "its usages are empty"],
  [{ request: btoa("text") }, "cannot be read"],
])("a request with %j is refused", async (spec, why) => {
  expect(objectionTo(await withSpec(spec), node)).toContain(why);
});

const otherNames = new SubjectAlternativeNameExtension([dns("kubernetes")]);
/** DNS:w1, and a name of a kind that the library passes over. */
const unreadable = new Extension("2.5.29.17", false, Buffer.from("301082027731a00a06032a0304a0030c0178", "hex"));

test.each<[string, typeof OWN | never[], Asked]>([
  ["CN=system:node:w2, and not", OWN, { subject: "O=system:nodes, CN=system:node:w2" }],
  ["O=system:masters", OWN, { subject: "O=system:nodes, O=system:masters, CN=system:node:w1" }],
  ["its subject is", OWN, { subject: "O=system:nodes, CN=system:node:w1, CN=kubernetes" }],
  ["DNS:192.0.2.21, which", [dns("192.0.2.21")], {}],
  ["EMAIL:w1, which", [{ type: "email", value: "w1" } as never], {}],
  ["no name or address", [], {}],
  ["more than DNS names", OWN, { extensions: [new BasicConstraintsExtension(true)] }],
  ["more than DNS names", OWN, { extensions: [otherNames] }],
  ["more than DNS names", [], { extensions: [unreadable] }],
  ["it asks for", OWN, { attributes: [new ExtensionsAttribute([otherNames])] }],
])("a request is refused, saying: %s", async (why, names, asked) => {
  expect(objectionTo(await servingRequest("a", "w1", names, asked), node)).toContain(why);
});

test("a second request in the same text is refused", async () => {
  const [first, second] = [await good(), await servingRequest("a", "w1", [dns("kubernetes")])];
  const request = btoa(atob(first.spec.request) + atob(second.spec.request));
  expect(objectionTo(await withSpec({ request }), node)).toContain("cannot be read");
});

test("any name or address beside the node's own is refused, wherever it stands", () => {
  const strange = fc.oneof(
    fc.domain().map(dns),
    fc.ipV4().map(ip),
    fc.constantFrom(dns("W1"), dns("*"), dns("w1."), ip("fd00::21")),
  );
  return fc.assert(
    fc.asyncProperty(strange, fc.nat(3), async (name, at) => {
      expect(objectionTo(await servingRequest("a", "w1", OWN.toSpliced(at, 0, name)), node)).toContain(
        "does not give w1",
      );
    }),
    { numRuns: 60 },
  );
});

const MIDNIGHT = Date.UTC(2027, 0, 1);
async function madeAt(minute: number, names = OWN, from = "w1", type?: string) {
  const metadata = { name: `at-${minute}`, creationTimestamp: new Date(MIDNIGHT + minute * 60_000).toISOString() };
  return {
    ...(await servingRequest("", from, names)),
    metadata,
    status: { conditions: type && [{ type, status: "True" }] },
  };
}

test("requests that the kubelet has given up on, that are decided, or that are another node's are left alone", async () => {
  const all = await Promise.all([
    madeAt(0),
    madeAt(16),
    madeAt(32),
    madeAt(33, OWN, "w1", "Denied"),
    madeAt(34, OWN, "w2"),
  ]);
  expect(requestsOf(node, all)).toEqual({ approvable: [all[2]], refused: [] });
  expect(requestsOf(node, all, MIDNIGHT + 60 * 60_000).approvable).toEqual([]);
  expect(requestsOfStrangers(["w1"], all)).toEqual([
    { request: all[4], why: expect.stringContaining("system:node:w2") },
  ]);
});

test("later forged requests neither hide the kubelet's own nor repeat one reason", async () => {
  const all = await Promise.all([madeAt(0), madeAt(90, [dns("cp1")]), madeAt(60, [dns("cp1")])]);
  expect(requestsOf(node, all)).toMatchObject({ approvable: [all[0]], refused: [{ request: all[1] }] });
});

test("a request's name gets into no command", async () => {
  const request = await servingRequest("a; reboot", "w1", OWN);
  expect(noticeRefusal("w1", { request, why: "" }).fix).toContain("deny NAME`");
});
