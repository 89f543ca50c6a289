import { X509Certificate } from "node:crypto";
import { expect, test } from "vitest";
import { mirrorCredentials } from "../../../../src/resources/mirror/credentials";

test("a new CA for the mirror is vouched for by the old one, and keeps the logins", async () => {
  const inputs = { address: "192.0.2.5", caGeneration: 1, loginGeneration: 1, access: { renewWithinDays: 30 } };
  const outputs = await mirrorCredentials.converge(inputs, undefined, {});
  const old = { id: "", inputs, outputs };
  expect(mirrorCredentials.predict(inputs, old)).toEqual(outputs);
  const next = await mirrorCredentials.converge({ ...inputs, caGeneration: 2 }, undefined, { old });
  const [leaf, bridge] = next.serverCertificate.split(/(?=-----BEGIN)/).map((pem) => new X509Certificate(pem));
  const [before, after] = [outputs, next].map(({ caCertificate }) => new X509Certificate(caCertificate).publicKey);
  expect([leaf.verify(after), leaf.verify(before), leaf.verify(bridge.publicKey), bridge.verify(before)]).toEqual([
    true,
    false,
    true,
    true,
  ]);
  expect(next.pullPassword).toBe(outputs.pullPassword);
});
