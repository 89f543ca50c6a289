import { createPublicKey } from "node:crypto";
import { Pkcs10CertificateRequest } from "@peculiar/x509";
import { expect, test } from "vitest";
import { createRequest, identityOf, lifetimeOf } from "../../../../src/cli/kubeconfig/request";
import { awkwardText, fc } from "../../../support/property";

const NOW = Date.parse("2030-02-27T12:00:00Z");

test.each([
  ["system:admin", [], /keeps the names/],
  ["alice", ["system:masters"], /passes every check/],
  ["alice", ["ok", "system:nodes"], /--group "system:nodes"/],
  ["kubernetes-admin", [], /kubeadm's own/],
  ["", [], /empty/],
  ["alice ", [], /space/],
  ["alice", ["dev\u200b"], /does not show/],
])("%j in %j is refused", (user, groups, cause) => {
  expect(() => identityOf(user, groups)).toThrow(cause);
});

test("a login ends after a time, or at the end of a day in UTC", () => {
  expect(["10m", "12h", "90d", "2030-02-28"].map((each) => lifetimeOf(each, NOW))).toEqual([
    600, 43_200, 7_776_000, 129_599,
  ]);
});

test.each(["9m", "30", "1y", "-1d", "1.5h", "2030-02-30", "2030-13-01", "2030-02-26", "99999d", ""])(
  "--expires %j is refused",
  (expires) => expect(() => lifetimeOf(expires, NOW)).toThrow(/--expires .* is refused/),
);

test("a request holds the names as they were typed, and only the public half of its key", async () => {
  const name = awkwardText.filter((text) => text !== "");
  await fc.assert(
    fc.asyncProperty(name, fc.array(name, { maxLength: 3 }), async (user, groups) => {
      const { request, privateKey } = await createRequest({ user, groups });
      const parsed = new Pkcs10CertificateRequest(request);
      expect([parsed.subjectName.getField("CN"), parsed.subjectName.getField("O")]).toEqual([[user], groups]);
      expect(Buffer.from(parsed.publicKey.rawData)).toEqual(
        createPublicKey(privateKey).export({ type: "spki", format: "der" }),
      );
    }),
    { numRuns: 60 },
  );
});
