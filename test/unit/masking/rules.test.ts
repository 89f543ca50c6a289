import { spawnSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import * as toml from "smol-toml";
import { expect, test } from "vitest";
import { parse, stringify } from "yaml";
import { type Mask, Masker } from "../../../src/masking/masker";
import { OTHER_SECRET } from "../../../src/masking/patterns";
import { LAST_RULES, ruleOf } from "../../../src/masking/rules";
import { scratchFolder } from "../../support/cluster-file";
import { awkwardText, fc } from "../../support/property";

/** As a host runs it. */
function onHost(masks: Mask[], input: string) {
  const rules = masks
    .map(ruleOf)
    .sort((a, b) => a.slice(a.lastIndexOf("#")).localeCompare(b.slice(b.lastIndexOf("#"))));
  const program = join(scratchFolder(), "rules.sed");
  writeFileSync(program, [...rules, ...LAST_RULES].join("\n"));
  const { stdout, stderr } = spawnSync("sed", ["-nzE", "-f", program], { input, env: { ...process.env, LC_ALL: "C" } });
  expect(stderr.toString()).toBe("");
  return stdout.toString();
}

const masker = new Masker("key");
const maskIn = <T>(data: T, ...secrets: string[]) =>
  masker.mask(data, { isSecret: (text) => secrets.includes(text), isFreeText: () => true });
const FORMATS = {
  JSON: { stringify: (data: object) => JSON.stringify(data, null, 2), parse: JSON.parse },
  YAML: { stringify, parse },
  TOML: toml,
};
const secretText = fc.tuple(awkwardText, awkwardText).map(([a, b]) => `MARKER${a}of the middle${b}END`);

test.each(Object.entries(FORMATS))(
  "sed makes of a %s file what the masked data would be, whatever a secret holds",
  (_name, format) => {
    fc.assert(
      fc.property(secretText, (secret) => {
        const data = { a: { note: secret, port: 80 }, list: [secret, "plain"] };
        const { masked, masks } = maskIn(data, secret);
        expect(format.parse(onHost(masks, format.stringify(data)))).toEqual(masked);
      }),
      { numRuns: 100 },
    );
  },
);

test("a short secret is masked under its name, and the same text elsewhere stays", () => {
  const { masked, masks } = maskIn({ password: "abc", user: "abc" });
  expect(parse(onHost(masks, stringify({ password: "abc", user: "abc" })))).toEqual(masked);
  expect(masked).toEqual({ password: masker.placeholder("abc"), user: "abc" });
});

test("a secret that holds another is masked whole", () => {
  const [short, long] = ["the-inner-secret", "around the-inner-secret and more"];
  const { masked, masks } = maskIn({ a: short, b: long }, short, long);
  expect(parse(onHost(masks, stringify({ a: short, b: long })))).toEqual(masked);
});

test.each([
  "password: MARKER",
  "password:\tMARKER",
  'Authorization = ["Basic MARKER"]',
  "password = '''MARKER'''",
  '{"config": "password: \\"MARKER\\""}',
  'password = "MARKER"',
  '{"auth": "MARKER"}',
  "    - --oidc-client-secret=MARKER",
  "Environment=HTTPS_PROXY=http://ops:MARKER@proxy:3128",
  "Authorization = 'Basic MARKER'",
  "client-key-data: MARKER",
  "- name: DB_PASSWORD\n  value: MARKER",
  "push:$2b$10$MARKER",
  "-----BEGIN EC PRIVATE KEY-----\nMARKER\n-----END EC PRIVATE KEY-----",
])("what the stack does not know, and looks like a secret, is withheld: %j", (text) => {
  const shown = onHost([], `${text}\n`);
  expect([shown.includes("MARKER"), shown.includes(OTHER_SECRET)]).toEqual([false, true]);
});

test.each([
  "--anonymous-auth=false",
  '"labels": {\n  "a.example/has-secret": "vault",\n  "b.example/token": "yubikey"\n}',
  "ops ALL=(root) NOPASSWD: /bin/true",
  "--enable-bootstrap-token-auth=true",
  "automountServiceAccountToken: false",
  "image: 192.0.2.5:5000/pause@sha256:00",
])("%s is no secret", (text) => expect(onHost([], `${text}\n`)).toBe(`${text}\n`));

test("without the key, a placeholder confirms no guess", () => {
  expect(new Masker("another key").placeholder("hunter2")).not.toBe(masker.placeholder("hunter2"));
});

test.each([
  "password=abc\r\nuser=x\r\n",
  "password = abc  \nuser = x\n",
  "ops:$2y$05$abcdefghijklmnopqrstuv\n",
  'token = ["abc"]\nsecret:\tdef\npassword = """ghi"""\n',
  "ops ALL=(root) NOPASSWD: /bin/true\n",
])("a host and a baseline make the same of the file %j", (content) => {
  const { masked, masks } = maskIn({ content });
  expect([onHost(masks, content), masked.content.includes("abc")]).toEqual([masked.content, false]);
});

test("a list under a secret's name is masked item by item", () => {
  const data = { header: { Authorization: ["abc", "def"] } };
  const { masked, masks } = maskIn(data);
  expect([toml.parse(onHost(masks, toml.stringify(data))), masked.header.Authorization.includes("def")]).toEqual([
    masked,
    false,
  ]);
});

test("a plain hash of a ConfigMap is withheld", () => {
  expect(onHost([], '{"airlock.io/config": "0123abcd-17"}')).toBe('{"airlock.io/config": ""}');
});
