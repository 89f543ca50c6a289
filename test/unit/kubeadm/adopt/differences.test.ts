import { expect, test } from "vitest";
import { compareNames } from "../../../../src/kubeadm/adopt/differences";
import { must } from "../../../lab/command";
import { surveyOf } from "../../../support/survey";

const node = { name: "cp1", address: "fd00::11" } as never;
const dropped = (text: string) =>
  compareNames(
    node,
    "[fd00::10]:6443",
    ["fd00:0::50"],
    surveyOf({ files: { "/etc/kubernetes/pki/apiserver.crt": text } }),
  ).map(({ target }) => target.setting);

test("of an API server's IPv6 addresses, only the one that the spec lacks would be dropped", async () => {
  const names = "subjectAltName=DNS:cp1,DNS:kubernetes,IP:fd11::1,IP:fd00::11,IP:fd00::10,IP:fd00::50,IP:fd00::99";
  const key = ["-newkey", "ed25519", "-nodes", "-keyout", "-"];
  const pem = await must(["openssl", "req", "-x509", ...key, "-subj", "/CN=kube-apiserver", "-addext", names]);
  expect(dropped(pem)).toEqual(["name fd00::99"]);
});

test("a damaged certificate has no names to compare", () => {
  expect(dropped("-----BEGIN CERTIFICATE-----\ncut")).toEqual([]);
});
