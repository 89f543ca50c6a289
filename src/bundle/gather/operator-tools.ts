import { dirname } from "node:path";
import { expandPath, Failure, Secrets } from "../../base";
import type { LockedFile } from "../../images/lock";
import { STAND_INS } from "../../spec/file/secret-sources";
import type { LocatedSpec, OperatorSpec } from "../../spec/schema/cluster";
import { LAUNCHER_FILE } from "../bundle";
import { renderLauncher } from "../launcher";
import { insideProject, packProject, usualFiles } from "../project";
import type { Gathering } from "./download";
import { gatherFile, type WantedFile } from "./file";
import type { Upstreams } from "./upstreams";

type Tool = OperatorSpec["node"];

function tool({ from }: Tool, name: string, folder: string, checksums: string): WantedFile {
  if (from) return { kind: "tool", name, location: from };
  return { kind: "tool", name, location: `${folder}/${name}`, checksum: `${folder}/${checksums}` };
}

/** The official downloads, under their own names. */
export function toolsOf({ os, architecture, node, pulumi, plugins }: OperatorSpec): WantedFile[] {
  const platform = `${os}-${architecture === "amd64" ? "x64" : architecture}`;
  const releases = (project: string, { version }: Tool): string =>
    `https://github.com/pulumi/${project}/releases/download/v${version}`;
  return [
    tool(
      node,
      `node-v${node.version}-${platform}.tar.gz`,
      `https://nodejs.org/dist/v${node.version}`,
      "SHASUMS256.txt",
    ),
    tool(
      pulumi,
      `pulumi-v${pulumi.version}-${platform}.tar.gz`,
      releases("pulumi", pulumi),
      `pulumi-${pulumi.version}-checksums.txt`,
    ),
    ...plugins.map((plugin): WantedFile => {
      const name = `pulumi-resource-${plugin.name}-v${plugin.version}-${os}-${architecture}.tar.gz`;
      // Their checksum files have no common name or algorithm.
      return { kind: "tool", name, location: plugin.from ?? `${releases(`pulumi-${plugin.name}`, plugin)}/${name}` };
    }),
  ];
}

/** What the operator's own machine needs at the site. The project is the folder of `specFile`, as it is now. */
export async function gatherOperatorTools(
  gathering: Gathering,
  upstreams: Upstreams,
  spec: LocatedSpec,
  operator: OperatorSpec,
  specFile: string,
): Promise<LockedFile[]> {
  const { store, note } = gathering;
  const folder = dirname(expandPath(specFile));
  const inside = (path: string): string => {
    const name = insideProject(folder, path);
    if (name) return name;
    throw new Failure(
      `${path} lies outside the project`,
      "the launcher rebuilds only the spec's folder",
      "move it there",
    );
  };
  const [bundle, lock] = [inside(spec.bundle), inside(spec.lock)];
  const values = spec.addons.flatMap(({ valuesFiles }) => valuesFiles);
  const keys = spec.signatures?.require.flatMap(({ publicKeyFiles }) => publicKeyFiles) ?? [];
  const names = [...(await usualFiles(folder)), ...[specFile, ...values, ...keys, ...operator.files].map(inside)];
  const without = [spec.bundle, `${spec.bundle}.partial`, spec.lock, `${spec.lock}.sig`];
  const pack = async (name: string, parts: string[]): Promise<LockedFile> => ({
    kind: "project",
    name,
    ...(await store.add(packProject(folder, parts, without))),
  });
  if (new Secrets().within(spec).some((text) => !Object.values(STAND_INS).includes(text)))
    note(`${specFile} holds a password or a key, and the bundle carries that file unencrypted.`);

  const tools: LockedFile[] = [];
  for (const wanted of toolsOf(operator)) tools.push(await gatherFile(gathering, upstreams, wanted));
  const [node, pulumi, ...plugins] = tools as [LockedFile, LockedFile, ...LockedFile[]];
  // Two files, so that a delta carries the packages only when they have changed.
  const npmPackages = await pack("node_modules.tar.gz", ["node_modules"]);
  const project = await pack("project.tar.gz", names);
  const system = operator.os === "linux" ? "Linux" : "Darwin";
  const launcher = renderLauncher({
    ...{ cluster: spec.name, node, pulumi, npmPackages, project, bundle, lock },
    machines: (operator.architecture === "amd64" ? ["x86_64"] : ["aarch64", "arm64"]).map(
      (each) => `${system} ${each}`,
    ),
    plugins: operator.plugins.map(({ name, version }, index) => [
      `resource-${name}-v${version}`,
      plugins[index] as LockedFile,
    ]),
  });
  return [
    ...tools,
    npmPackages,
    project,
    { kind: "launcher", name: LAUNCHER_FILE, ...(await store.add([Buffer.from(launcher)])) },
  ];
}
