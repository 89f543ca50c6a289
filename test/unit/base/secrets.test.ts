import { describe, expect, test } from "vitest";
import { Secrets } from "../../../src/base/secrets";
import { UNKNOWN } from "../../../src/base/unknown";
import { fc } from "../../support/property";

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
