import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Failure, readCa } from "../../../src/base";
import { scratchFolder } from "../../support/cluster-file";
import { fc } from "../../support/property";

function twoCas() {
  const cwd = scratchFolder();
  const openssl = (words: string) => execFileSync("openssl", words.split(" "), { cwd, stdio: "pipe" });
  const [a = "", b = ""] = ["a", "b"].map((name) => {
    openssl(`req -x509 -newkey rsa:1024 -nodes -subj /CN=${name} -keyout ${name}.key -out ${name}.pem`);
    return readFileSync(join(cwd, `${name}.pem`), "utf8");
  });
  const read = (bytes: string | Buffer) => {
    writeFileSync(join(cwd, "ca"), bytes);
    return readCa(join(cwd, "ca"));
  };
  return { a, b, key: readFileSync(join(cwd, "a.key"), "utf8"), openssl, read };
}

const CHAIN = "crl2pkcs7 -nocrl -certfile a.pem -certfile b.pem";

test("a CA file gives the same PEM in each form that Windows and OpenSSL export", () => {
  const { a, b, key, openssl, read } = twoCas();
  const windows = `\ufeff${a.replaceAll("\n", "\r\n")}`;
  const der = (name: string) => openssl(`x509 -in ${name}.pem -outform DER`);
  const singles = [
    ...[a, key + a, windows, Buffer.from(windows, "utf16le"), Buffer.from(`friendlyName: Zürich\n${a}`, "latin1")],
    ...[der("a"), openssl("x509 -in a.pem -trustout -addtrust serverAuth")],
  ];
  expect(singles.map(read)).toEqual(singles.map(() => a));
  const chain = String(openssl(CHAIN));
  const pairs = [
    a + b,
    Buffer.concat([der("a"), der("b")]),
    openssl(`${CHAIN} -outform DER`),
    chain,
    chain.replaceAll("PKCS7", "CERTIFICATE"),
  ];
  expect(pairs.map(read)).toEqual(pairs.map(() => a + b));
});

test("PEM is kept as it is written, however long its lines", () => {
  const { a, read } = twoCas();
  const unfolded = a.replace(/(?<!-)\n(?!-)/g, "");
  expect(read(unfolded)).toBe(unfolded);
});

test("a file with no certificate gets advice that works", () => {
  const { a, key, openssl, read } = twoCas();
  expect(() => read(a.slice(0, 300))).toThrow(/it is damaged/);
  expect(() => read(a.replace(/\n.*\n/, "\n"))).toThrow(/it is damaged/);
  for (const bytes of ["", key, openssl("pkey -in a.key -outform DER")])
    expect(() => read(bytes)).toThrow(/holds no certificate/);
  openssl("pkcs12 -export -in a.pem -inkey a.key -passout pass: -out a.pfx");
  const advice = "pkcs12 -nokeys -in FILE";
  expect(() => read(openssl("pkcs12 -export -in a.pem -inkey a.key -passout pass:"))).toThrow(`openssl ${advice}`);
  expect(read(openssl(`${advice.replace("FILE", "a.pfx")} -passin pass:`))).toBe(a);
});

test("DER that is cut short is refused with a cause", () => {
  const { openssl, read } = twoCas();
  const whole = fc.constantFrom(openssl("x509 -in a.pem -outform DER"), openssl(`${CHAIN} -outform DER`));
  fc.assert(
    fc.property(whole, fc.nat(), (bytes, end) => {
      expect(() => read(bytes.subarray(0, end % bytes.length))).toThrow(Failure);
    }),
    { numRuns: 40 },
  );
});
