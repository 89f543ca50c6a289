import { Failure, lastLines, sh } from "../base";
import type { BinaryFile } from "../files/managed";
import { storedPath } from "../host/binaries/store";
import { type ListedRole, listedTags } from "../images/versions";
import type { Connection } from "../ssh/connection";

/** Tags that came from Airlock's table, since kubeadm could not run where the lock was made. */
export interface GuessedTags {
  version: string;
  tags: Partial<Record<ListedRole, string>>;
}

/** Asks the staged kubeadm, before anything is installed. */
export async function confirmTags(
  connection: Connection,
  kubeadm: BinaryFile,
  { version, tags }: GuessedTags,
): Promise<void> {
  const program = storedPath("runtime", kubeadm.digest);
  const { stdout, stderr } = await connection.attempt(
    sh`${program} config images list --kubernetes-version ${`v${version}`}`,
  );
  const listed = listedTags(stdout);
  if (!listed)
    throw new Failure(
      `${connection.name}: kubeadm did not list its images`,
      lastLines(stderr, 3),
      "run `airlock lock` on Linux",
    );
  const wrong = (Object.keys(tags) as ListedRole[]).filter((role) => tags[role] !== listed[role]);
  if (wrong.length === 0) return;
  throw new Failure(
    `${connection.name}: kubeadm ${version} wants other images than the lock has`,
    wrong.map((role) => `it wants ${role}:${listed[role]}, and Airlock's table said ${tags[role]}`).join("\n"),
    `make the bundle again on Linux, or with ${wrong.map((role) => `images.overrides.${role}.tag: "${listed[role]}"`).join(" and ")}`,
  );
}
