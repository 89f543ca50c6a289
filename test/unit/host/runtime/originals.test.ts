import { mkdirSync, readFileSync, readlinkSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { textFile } from "../../../../src/files/managed";
import { keepOriginals, putBackOriginals } from "../../../../src/host/runtime/originals";
import { must } from "../../../lab/command";
import { scratchFolder } from "../../../support/cluster-file";

test.runIf(process.platform === "linux")(
  "a link comes back as a link, and a linked config can be read in its copy",
  async () => {
    const folder = join(scratchFolder(), "host");
    const at = (name: string) => join(folder, name);
    const paths = ["kubectl", "runc", "config.toml", "absent"].map(at);
    mkdirSync(folder);
    for (const name of ["k3s", "runc", "site.toml"]) writeFileSync(at(name), name);
    symlinkSync("k3s", at("kubectl"));
    symlinkSync("site.toml", at("config.toml"));

    const files = paths.map((path) => textFile(path, ""));
    await must(["sh", "-euc", keepOriginals(files, at("config.toml"), at("saved")).text], { cwd: "/" });
    expect(readFileSync(at("saved") + at("config.toml"), "utf8")).toBe("site.toml");
    for (const path of paths) rmSync(path, { force: true });
    await must(["sh", "-euc", putBackOriginals(paths, at("saved")).text], { cwd: "/" });
    expect(readlinkSync(at("kubectl"))).toBe("k3s");
    expect(["runc", "config.toml"].map((name) => readFileSync(at(name), "utf8"))).toEqual(["runc", "site.toml"]);
  },
);
