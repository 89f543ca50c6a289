import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { must } from "../lab/command";

/** Builds a package in `folder` whose one file, /usr/share/NAME/version, holds its version. */
export async function buildDeb(folder: string, name: string, version: string, postinst = "true") {
  const root = join(folder, `${name}_${version}_all`);
  for (const each of ["DEBIAN", `usr/share/${name}`]) await mkdir(join(root, each), { recursive: true });
  const fields = { Package: name, Version: version, Architecture: "all", Maintainer: "Lab", Description: "A test" };
  const control = Object.entries(fields).map(([key, value]) => `${key}: ${value}\n`);
  await writeFile(join(root, "DEBIAN/control"), control.join(""));
  await writeFile(join(root, "DEBIAN/postinst"), `#!/bin/sh\nset -e\n${postinst}\n`, { mode: 0o755 });
  await writeFile(join(root, `usr/share/${name}/version`), version);
  await must(["chmod", "-R", "u=rwX,go=rX", root]);
  await must(["dpkg-deb", "--root-owner-group", "--build", root]);
  return `${root}.deb`;
}
