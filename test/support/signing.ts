import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { onTestFinished } from "vitest";
import { goPrograms } from "../lab/sources/go";
import { tool, tryTool } from "./tools";

/** A real registry that has the referrers API, which Distribution lacks. It lasts until the test ends. */
export async function referrersRegistry(): Promise<string> {
  const name = "referrers-registry";
  const main = readFileSync(join(__dirname, `../lab/upstream/${name}.go`), "utf8");
  const commands = ["github.com/google/go-containerregistry/pkg/registry"];
  const folder = await goPrograms({ name, version: "0.21.6", commands, main });
  const child = spawn("setpriv", ["--pdeathsig", "KILL", join(folder, name)], { stdio: ["ignore", "pipe", "inherit"] });
  onTestFinished(() => void child.kill());
  const [url] = await once(createInterface(child.stdout), "line", { signal: AbortSignal.timeout(30_000) });
  return url;
}

/** cosign's tags, or a Sigstore bundle as a referrer. */
export type Format = "tags" | "bundle";
const formatFlag = (format: Format) => `--new-bundle-format=${format === "bundle"}`;
const NO_SERVICES = ["--yes", "--use-signing-config=false", "--tlog-upload=false"];

export const nameAt = (url: string, name: string) => `${new URL(url).host}/${name}`;

/** The real cosign with a new key pair, `name.key` and `name.pub`. It is given no reason to ask Sigstore's services. */
export async function signer(folder: string, name: string, privateKey?: string) {
  const options = { cwd: folder, env: { COSIGN_PASSWORD: "" } };
  const cosign = (...args: string[]) => tool("cosign", args, options);
  if (privateKey) writeFileSync(join(folder, `${name}.pem`), privateKey);
  const making = privateKey ? ["import-key-pair", "--key", `${name}.pem`] : ["generate-key-pair"];
  await cosign(...making, "--output-key-prefix", name);
  writeFileSync(join(folder, "report.json"), '{"spdxVersion":"SPDX-2.3"}');
  const signing = (format: Format) => ["--key", `${name}.key`, formatFlag(format), ...NO_SERVICES];
  const passes = async (format: Format, ...args: string[]) => {
    const flags = ["--key", `${name}.pub`, "--insecure-ignore-tlog", formatFlag(format)];
    const { code, stdout } = await tryTool("cosign", [...args, ...flags], options);
    // With no bundle, cosign falls back to the tag without a word.
    return code === 0 && (args[0] !== "verify" || stdout.includes("cosign/sign/v1") === (format === "bundle"));
  };
  return {
    cosign,
    sign: (format: Format, image: string, ...more: string[]) => cosign("sign", ...signing(format), ...more, image),
    attest: (format: Format, image: string) => cosign("attest", ...signing(format), "--predicate=report.json", image),
    verifies: (format: Format, image: string, ...more: string[]) => passes(format, "verify", image, ...more),
    verifiesAttestation: (format: Format, image: string) => passes(format, "verify-attestation", image),
  };
}
