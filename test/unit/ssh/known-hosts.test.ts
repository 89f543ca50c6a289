import { execFileSync, spawnSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { keyFingerprint, keyType, knownName, lookUpHost } from "../../../src/ssh/known-hosts";
import { scratchFolder } from "../../support/cluster-file";
import { fc } from "../../support/property";

const keygen = (...args: string[]) => execFileSync("ssh-keygen", args, { encoding: "utf8", stdio: "pipe" });

function newKey(folder: string, name: string): string {
  keygen("-q", "-t", "ed25519", "-N", "", "-C", "", "-f", join(folder, name));
  return readFileSync(join(folder, `${name}.pub`), "utf8").split(" ")[1] ?? "";
}

function ours(file: string, name: string) {
  const { trusted, revoked } = lookUpHost(readFileSync(file, "utf8"), name);
  return [trusted, revoked].map((keys) => keys.map((key) => key.toString("base64")));
}

function openSsh(file: string, name: string) {
  const found = spawnSync("ssh-keygen", ["-F", name, "-f", file], { encoding: "utf8" }).stdout;
  return [/^[^#@\s]\S*\s+\S+\s+(\S+)/gm, /^@revoked\s+\S+\s+\S+\s+(\S+)/gm].map((line) =>
    [...found.matchAll(line)].map(([, key]) => key),
  );
}

test("a host has the keys that ssh-keygen -F finds, with ports, wildcards, negation and markers", () => {
  const folder = scratchFolder();
  const file = join(folder, "known_hosts");
  const patterns = [
    "w1.lab",
    "W1.Lab",
    "w?.lab",
    "*.lab",
    "*",
    "!w2.lab",
    "!*:2222",
    "[w1.lab]:2222",
    "[*]:22??",
    "w1",
  ];
  const line = fc
    .tuple(
      fc.constantFrom("", "", "", "@revoked ", "@cert-authority ", "# "),
      fc.array(fc.constantFrom(...patterns), { minLength: 1, maxLength: 3 }),
      fc.constantFrom(" ", "\t"),
      fc.constantFrom(...["a", "b", "c"].map((name) => newKey(folder, name))),
      fc.constantFrom("\n", " a note\n", "\r\n", "\n\n"),
    )
    .map(([marker, hosts, gap, key, end]) => `${marker}${hosts.join()}${gap}ssh-ed25519${gap}${key}${end}`);
  const host = fc.constantFrom("w1.lab", "W1.LAB", "w2.lab", "w1xlab", "w10.lab");
  fc.assert(
    fc.property(fc.array(line, { minLength: 4 }), host, fc.constantFrom(22, 2222), (entries, address, port) => {
      writeFileSync(file, entries.join(""));
      expect(ours(file, knownName(address, port))).toEqual(openSsh(file, knownName(address, port)));
    }),
    { numRuns: 60 },
  );
});

test("a file that ssh-keygen -H has hashed keeps hosts and ports apart", () => {
  const folder = scratchFolder();
  const [file, a, b] = [join(folder, "known_hosts"), newKey(folder, "a"), newKey(folder, "b")];
  writeFileSync(file, `w1.lab,192.0.2.21 ssh-ed25519 ${a}\n[w1.lab]:2222 ssh-ed25519 ${b}\n`);
  keygen("-H", "-f", file);
  expect(readFileSync(file, "utf8")).not.toContain("w1.lab");
  const trusted = (host: string, port: number) => ours(file, knownName(host, port))[0];
  expect([trusted("W1.lab", 22), trusted("192.0.2.21", 22), trusted("w1.lab", 2222)]).toEqual([[a], [a], [b]]);
  expect(trusted("w2.lab", 22)).toEqual([]);
});

test("a key has the type and the fingerprint that ssh-keygen prints", () => {
  const folder = scratchFolder();
  const key = Buffer.from(newKey(folder, "a"), "base64");
  expect(keyFingerprint(key)).toBe(keygen("-l", "-f", join(folder, "a.pub")).split(" ")[1]);
  expect(keyType(key)).toBe("ssh-ed25519");
});
