import { parse as parseToml, stringify as toToml } from "smol-toml";
import { describe, expect, test } from "vitest";
import { diffSettings, diffText } from "../../../src/files/diff";
import { yamlDocuments } from "../../../src/files/formats";
import { type Format, yamlText } from "../../../src/files/managed";
import { flatten } from "../../../src/files/settings";
import type { SharedSettings } from "../../../src/render/cluster-settings";
import { patchFiles } from "../../../src/render/kubeadm";
import { containerdConfig } from "../../../src/runtime/containerd/config";
import { awkwardText, fc, reordered, replaced, table, tableAndPlace } from "../../support/property";

const commented = (text: string) => `# a note\n\n${text}\n# another\n`.replaceAll("\n", "\r\n");

describe.each([
  ["toml", (data: unknown) => toToml(data)],
  ["yaml", (data: unknown) => yamlText([data])],
] as const)("in %s", (format, write) => {
  test("comments, the order of keys and CRLF are no drift", () => {
    fc.assert(
      fc.property(table, (data) => {
        expect(diffText(format, commented(write(reordered(data))), write(data))).toEqual([]);
      }),
    );
  });

  test("any changed value is drift", () => {
    fc.assert(
      fc.property(tableAndPlace, ([data, at]) => {
        const differences = diffText(format, write(replaced(data, at, "edited")), write(data));
        expect(differences.map(({ found }) => found).join()).toContain("edited");
      }),
    );
  });

  test.each([
    ["broken", 'password = "hunter2\n\t: [}'],
    ["deeply nested", format === "toml" ? `a = ${"[".repeat(5000)}${"]".repeat(5000)}` : "[".repeat(5000)],
    ["nested just past the limit", `a${format === "toml" ? " =" : ":"} ${"[".repeat(70)}${"]".repeat(70)}`],
  ])("%s text is one finding, which quotes none of it", (_kind, text) => {
    expect(diffText(format, text, write({ a: 1 }))).toEqual([
      { setting: "content", found: `not valid ${format.toUpperCase()}`, wanted: "as Airlock writes it" },
    ]);
  });
});

test.each<[Format, string, string]>([
  ["toml", "a = { 'b' = 0x10, c = 'x' }", '[a]\nb = 16\nc = "x"\n'],
  ["yaml", '{"a": {"b": yes, "c": \'x\'}}', "a:\n  b: true\n  c: x\n"],
  ["yaml", "command: [etcd, --b=2, --a=1]", "command: [etcd, --a=1, --b=2]"],
  ["yaml", "a: 90s\ncapabilities: [b, a]", "a: 1m30s\ncapabilities: [a, b]"],
  ["ini", "; note\r\n[Unit]\r\n  B = 2\r\nA=1\r\n", "[Unit]\nA=1\nB=2\n"],
])("another spelling in %s is no drift: %j", (format, found, wanted) => {
  expect(diffText(format, found, wanted)).toEqual([]);
});

test.each<[Format, string, string, string[]]>([
  ["toml", '[p."io.cri"]\nimage = "b"', '[p."io.cri"]\nimage = "a"', ['p."io.cri".image', "b", "a"]],
  ["toml", 'a = "true"', "a = true", ["a", '"true"', "true"]],
  ["toml", "a = 9007199254740993", "a = 9007199254740992", ["a", "9007199254740993", "9007199254740992"]],
  // containerd pulls from such a host, though its table holds nothing.
  ["toml", 'a = 1\n[host."https://b"]', "a = 1", ['host."https://b"', "{}", "(not set)"]],
  ["yaml", "a: {b: 1}", "a: {}", ["a.b", "1", "(not set)"]],
  ["yaml", "a: .inf", "a: null", ["a", "Infinity", "null"]],
  ["yaml", "c: [--new=x, --a=1]", "c: [--a=1]", ["c[--new]", "x", "(not set)"]],
  ["yaml", "c: [--a=1, --b=1, --a=2]", "c: [--a=1, --b=1]", ["c[--a#2]", '"2"', "(not set)"]],
  ["ini", "[S]\nA=0\nA=1", "[S]\nA=1", ["S.A", "0\n1", "1"]],
  ["ini", "overlay", "overlay\nbr_netfilter", ["br_netfilter", "(missing)", "listed"]],
  ["text", "a\nx\n", "a\nb\n", ["line 2", "x", "b"]],
  ["text", "a", "a\n", ["line 2", "(no line break before the end of file)", "(end of file)"]],
])("drift in %s names the setting, what was found and what is wanted: %j", (format, is, should, expected) => {
  const [setting, found, wanted] = expected;
  expect(diffText(format, is, should)).toEqual([{ setting, found, wanted }]);
});

test("a second document of the same kind hides no change in the first", () => {
  const wanted = "kind: A\nx: 1\n---\nkind: B\n";
  expect(diffText("yaml", `kind: A\nx: 2\n---\n${wanted}`, wanted)).toContainEqual({
    setting: "A.x",
    found: "2",
    wanted: "1",
  });
});

test("where only the wanted settings count, others are no drift", () => {
  expect(diffSettings(flatten({ a: 1, b: 2 }), flatten({ a: 3, c: {} }), true)).toEqual([
    { setting: "a", found: "1", wanted: "3" },
  ]);
});

test.each<[Format, string]>([
  ["toml", '[header]\nAuthorization = "Basic VALUE"'],
  ["yaml", "env: [{name: DB_PASSWORD, value: VALUE}]"],
  ["yaml", "args: [--token=VALUE, --token=VALUE]"],
  ["yaml", "client-key-data: VALUE"],
  ["yaml", "privateKey: VALUE"],
  ["ini", "[Service]\nEnvironment=REGISTRY_PASSWORD=VALUE"],
  ["ini", "[Service]\nEnvironment=HTTPS_PROXY=http://ops:VALUE@proxy.example"],
  ["text", "password=VALUE"],
])("a changed secret in %s is drift, and neither value is shown: %j", (format, text) => {
  const differences = diffText(format, text.replaceAll("VALUE", "hunter2"), text.replaceAll("VALUE", "hunter3"));
  expect(differences[0]).toMatchObject({ found: "(another secret)", wanted: "(secret)" });
  expect(JSON.stringify(differences)).not.toContain("hunter");
});

test("binary content is drift in every format", () => {
  const wanted = { toml: "key = 1\n", yaml: "key: 1\n", ini: "key=1\n", text: "key\n" };
  fc.assert(
    fc.property(fc.uint8Array({ maxLength: 300, size: "max" }), (bytes) => {
      for (const [format, text] of Object.entries(wanted)) {
        expect(diffText(format as Format, Buffer.from(bytes).toString(), text)).not.toEqual([]);
      }
    }),
  );
});

describe("a user's text", () => {
  const settings = fc.dictionary(awkwardText, fc.oneof(awkwardText, fc.array(awkwardText)), { minKeys: 1, maxKeys: 4 });

  test("reaches containerd's config unchanged", () => {
    fc.assert(
      fc.property(settings, (own) => {
        expect(parseToml(containerdConfig("2.2.10", "pause", { own }).text).own).toEqual(own);
      }),
    );
  });

  test("reaches kubelet settings and patches unchanged", () => {
    fc.assert(
      fc.property(settings, settings, (kubelet, patch) => {
        const shared = { kubelet, patches: [{ target: "etcd", type: "merge", patch }] } as unknown as SharedSettings;
        expect(patchFiles(shared).flatMap(({ text }) => yamlDocuments(text))).toEqual([kubelet, patch]);
      }),
    );
  });
});
