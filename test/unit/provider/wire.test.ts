import { Struct } from "google-protobuf/google/protobuf/struct_pb";
import { describe, expect, test } from "vitest";
import { Secrets } from "../../../src/base/secrets";
import { UNKNOWN } from "../../../src/base/unknown";
import { decode, encode } from "../../../src/provider/wire";
import { awkwardText, fc, replaced, table, tableAndPlace } from "../../support/property";

const secret = fc.stringMatching(/^[A-Z$&*.\\(]{6,12}$/);
const marked = (value: unknown) => ({ "4dabf18193072939515e22adb298388d": "1b47061264138c4ac30d75fd1eb44270", value });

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
        const { __access: access } = struct.toJavaScript();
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
    const { __access: access } = encode({ access: { url: `u:${password}@h` }, password }, new Secrets()).toJavaScript();
    expect(access).toEqual({ json: expect.not.stringContaining("@h"), secrets: [marked(`u:${password}@h`)] });
  });

  test("opens access as format 1 of the state has it", () => {
    const access = { json: '{"host":{"ssh":{"password":{"airlock:secret":0}}}}', secrets: [marked("hunter22")] };
    expect(decode(Struct.fromJavaScript({ format: 1, access, images: ["a"] }), new Secrets())).toEqual({
      format: 1,
      images: ["a"],
      access: { host: { ssh: { password: "hunter22" } } },
    });
  });

  test("makes all of access unknown where a part is", () => {
    const value = { access: { host: { address: UNKNOWN } } };
    expect(encode(value, new Secrets()).toJavaScript()).toEqual({ __access: UNKNOWN });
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
