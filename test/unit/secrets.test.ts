import { Struct } from "google-protobuf/google/protobuf/struct_pb";
import { describe, expect, test } from "vitest";
import { Secrets } from "../../src/base/secrets";
import { UNKNOWN } from "../../src/base/unknown";
import { decode, encode } from "../../src/provider/wire";
import { awkwardText, fc, replaced, table, tableAndPlace } from "../support/property";

const secret = fc.stringMatching(/^[A-Z$&*.\\(]{6,12}$/);
const filler = fc.stringMatching(/^[a-z \n]{0,10}$/);
const marked = (value: unknown) => ({ "4dabf18193072939515e22adb298388d": "1b47061264138c4ac30d75fd1eb44270", value });

function knowing(...texts: string[]): Secrets {
  const secrets = new Secrets();
  secrets.add(texts);
  return secrets;
}

describe("redact", () => {
  test("masks a known secret and nothing around it", () => {
    fc.assert(
      fc.property(secret, filler, filler, (text, before, after) => {
        expect(knowing(text).redact(`${before}${text} ${text}${after}`)).toBe(`${before}[secret] [secret]${after}`);
      }),
    );
  });

  test("leaves no part of secrets that overlap", () => {
    fc.assert(
      fc.property(secret, secret, secret, (a, b, c) => {
        expect(knowing(a + b, b + c, b).redact(`<${a}${b}${c}>`)).toBe("<[secret]>");
      }),
    );
  });

  test.each([
    ["--token abcdef.0123456789abcdef.", "--token [secret]."],
    ["Authorization: Basic b3BzOmh1bnRlcjJodW50ZXIy", "Authorization: Basic [secret]"],
    ["a -----BEGIN EC PRIVATE KEY-----\nAAAA\n-----END EC PRIVATE KEY----- b", "a [secret] b"],
    ["a -----BEGIN PRIVATE KEY-----\ncut short", "a [secret]"],
    ["harbor.internalplatform.example", "harbor.internalplatform.example"],
  ])("knows a secret by its form: %j", (text, shown) => {
    expect(knowing("PRIVATE").redact(text)).toBe(shown);
  });
});

describe("mark", () => {
  test("marks a password and all that holds it, wherever each stands", () => {
    fc.assert(
      fc.property(secret, (password) => {
        expect(new Secrets().mark({ url: [`u:${password}@h`], login: { password }, user: "u" }, marked)).toEqual({
          url: [marked(`u:${password}@h`)],
          login: { password: marked(password) },
          user: "u",
        });
      }),
    );
  });

  test("finds a short secret only as a whole value, and leaves an unknown one unknown", () => {
    expect(knowing("ops").mark({ a: "ops", b: "stops", password: UNKNOWN }, marked)).toEqual({
      a: marked("ops"),
      b: "stops",
      password: UNKNOWN,
    });
  });
});

describe("the wire", () => {
  const sent = (struct: Struct) => Struct.deserializeBinary(struct.serializeBinary());

  test("carries any data unchanged", () => {
    fc.assert(
      fc.property(table, awkwardText, fc.double({ min: 0.1, max: 1e20, noNaN: true }), (data, password, number) => {
        const value = { data, password, number, nothing: null, later: UNKNOWN };
        expect(decode(sent(encode(value, new Secrets())), new Secrets())).toEqual(value);
      }),
    );
  });

  test("packs access with each secret once and marked, and gives it back whole", () => {
    fc.assert(
      fc.property(table, awkwardText, secret, (data, text, privateKey) => {
        const hosts = ["a", "b", "c"].map((name) => ({ name, ssh: { privateKey } }));
        const value = { wanted: data, access: { data, text: `x${text}`, hosts } };
        const struct = sent(encode(value, new Secrets()));
        const { access } = struct.toJavaScript();
        expect(access).toEqual({ json: expect.not.stringContaining('"privateKey":"'), secrets: [marked(privateKey)] });

        const secrets = new Secrets();
        const plain = decode(struct, secrets);
        expect(plain).toEqual(value);
        expect(secrets.redact(privateKey)).toBe("[secret]");
        expect(encode(plain, secrets).toJavaScript()).toEqual(struct.toJavaScript());
      }),
    );
  });

  test("keeps out of the packed text a secret that only another input names, however JSON would write it", () => {
    const password = 'a"b\\c\nd';
    const { access } = encode({ access: { url: `u:${password}@h` }, password }, new Secrets()).toJavaScript();
    expect(access).toEqual({ json: expect.not.stringContaining("@h"), secrets: [marked(`u:${password}@h`)] });
  });

  test("opens access as format 1 of the state has it", () => {
    const access = { json: '{"host":{"ssh":{"password":{"airlock:secret":0}}}}', secrets: [marked("hunter22")] };
    expect(decode(Struct.fromJavaScript({ format: 1, access }), new Secrets())).toEqual({
      format: 1,
      access: { host: { ssh: { password: "hunter22" } } },
    });
  });

  test("makes all of access unknown where a part is", () => {
    const value = { access: { host: { address: UNKNOWN } } };
    expect(encode(value, new Secrets()).toJavaScript()).toEqual({ access: UNKNOWN });
  });

  test("gives a secret at any place as plain data, and marks it again on the way out", () => {
    fc.assert(
      fc.property(tableAndPlace, secret, ([data, at], text) => {
        const secrets = new Secrets();
        const wire = replaced(data, at, marked(text)) as Record<string, never>;
        const plain = decode(Struct.fromJavaScript(wire), secrets);
        expect(plain).toEqual(replaced(data, at, text));
        expect(encode(plain, secrets).toJavaScript()).toEqual(wire);
      }),
    );
  });
});
