import { expect, test } from "vitest";
import { stringify } from "yaml";
import { loadClusterFile } from "../../../../src/spec/file/cluster-file";
import { clusterFile, smallCluster } from "../../../support/cluster-file";

const load = (more: string) => loadClusterFile(clusterFile(`${stringify(smallCluster)}${more}\n`));
const values = (text: string) => `addons: [{ name: a, chart: c, values: { ${text} } }]`;

test.each([
  [values("debug: no"), /values.debug \(line \d+\): no is text here.*write false, or "no"/],
  [values("list: [a, On]"), /values.list\[1\].*write true/],
  [values("mode: 0400"), /write 0o400 for the octal number, 400 for the decimal/],
  [values("kube: 1.30"), /1.30 would become the number 1.3/],
  [values("image: { tag: 2.0 }"), /values.image.tag.*2.0 would become the number 2/],
  [values("tag: 1234e5"), /would become the number 123400000/],
  [values("id: 12345678901234567890"), /would become the number/],
  [values("size: 1_000"), /write 1000/],
  [values("password: 0123456"), /^(?!.*123456).*put it in quotes/s],
  ["kubelet: { failSwapOn: off }", /kubelet.failSwapOn.*write false/],
  ["patches: [{ target: etcd, patch: { defaultMode: 0600 } }]", /patches\[0\].patch.defaultMode.*0o600/],
  ["apiServer: { extraArgs: { emulated-version: 1.30 } }", /1.30 would become/],
])("%s is refused", (text, message) => expect(() => load(text)).toThrow(message));

test("what can be read in only one way is taken", () => {
  const { addons } = load(values('a: "no", b: false, c: 0o400, d: "1.30", e: 0.50, f: 1.0, g: 0, on: 1, tag: 1.25'));
  expect(addons[0].values).toEqual({ a: "no", b: false, c: 256, d: "1.30", e: 0.5, f: 1, g: 0, on: 1, tag: 1.25 });
});
