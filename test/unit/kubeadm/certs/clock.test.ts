import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { comparePodCertificates, hasExpiredCertificate, refuseWrongClock } from "../../../../src/kubeadm/certs/expiry";
import { createCa, issueServerCertificate } from "../../../../src/resources/mirror/certificates";
import { surveyOf } from "../../../fakes/host";

vi.mock("node:timers/promises", async () => (await import("../../../fakes/time")).instantTimers);
beforeEach(() => void vi.useFakeTimers({ toFake: ["Date"] }));
afterEach(() => void vi.useRealTimers());

test("certificates are judged by the node's clock, and one that is far ahead renews none", async () => {
  const { certificate } = await issueServerCertificate(await createCa(), "192.0.2.1", 365);
  const node = (days: number) =>
    surveyOf({ "/etc/kubernetes/pki/apiserver.crt": certificate }, { clockOffset: days * 86_400 });
  expect([hasExpiredCertificate(node(400)), refuseWrongClock("cp1", node(400))[0].reason]).toEqual([
    true,
    expect.stringContaining("its clock says"),
  ]);
  vi.setSystemTime(Date.now() + 400 * 86_400_000);
  expect([hasExpiredCertificate(node(-400)), comparePodCertificates("cp1", node(-400), 30)]).toEqual([false, []]);
});
