import { expect, test } from "vitest";
import { compareExpiry, compareKubeletCertificate } from "../../../../src/kubeadm/certs/expiry";
import { createCa, issueServerCertificate } from "../../../../src/resources/mirror/certificates";

test("a certificate is due inside the window, and a kubelet's only once it has failed to renew it", async () => {
  const ca = await createCa();
  // These start 30 days ago.
  const [early, late] = await Promise.all(
    [20, 2].map(async (days) => (await issueServerCertificate(ca, "192.0.2.1", days)).certificate),
  );
  expect([10, 30].map((days) => compareExpiry("cp1", "a.crt", early, days, "nothing").length)).toEqual([0, 1]);
  expect(
    [early, late, ""].map(
      (kubeletCertificate) => compareKubeletCertificate("w1", { kubeletCertificate, clockOffset: 0 }, 30).length,
    ),
  ).toEqual([0, 1, 0]);
});
