import { randomUUID } from "node:crypto";
import { createWriteStream } from "node:fs";
import { pipeline } from "node:stream/promises";
import { runTool } from "../../addons/tools";
import { sh } from "../../base";
import type { Connection } from "../../ssh/connection";
import { download } from "../../ssh/download";

const SAVE_SECONDS = 1800;

/** Saves an image from a host's Docker, or the local one, to a local file. It is saved by id, so it has no name. */
export async function saveImage(name: string, file: string, connection?: Connection): Promise<void> {
  const inspect = ["docker", "image", "inspect", "--format", "{{.Id}}", name];
  const what = `take ${name} from Docker`;
  if (!connection) {
    const ask = (command: string[]): Promise<string> =>
      runTool([command], `cannot ${what}`, { seconds: SAVE_SECONDS, fix: "see that `docker image ls` lists it" });
    return void (await ask(["docker", "save", "--output", file, (await ask(inspect)).trim()]));
  }
  const folder = `/var/tmp/airlock-${randomUUID()}`;
  const path = `${folder}/image.tar`;
  try {
    const script = sh`id=$(${inspect}); mkdir ${folder}; docker save --output ${path} "$id"; wc -c < ${path}`;
    const size = Number(await connection.run(what, script, { seconds: SAVE_SECONDS }));
    await pipeline(download(connection, path, size), createWriteStream(file));
  } finally {
    await connection.attempt(sh`rm -rf ${folder}`).catch(() => {});
  }
}
