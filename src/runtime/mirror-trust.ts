import { NOTICE } from "../files/managed";
import { HOSTS_FOLDER } from "./containerd/config";
import { CRIO_CERTIFICATES } from "./crio/config";
import { DOCKER_CERTIFICATES } from "./docker/config";

const FOLDERS = [HOSTS_FOLDER, CRIO_CERTIFICATES, DOCKER_CERTIFICATES];

/** The mirror that a file gives trust in. One that only redirects another registry gives none. */
export function mirrorOfFile(path: string, text: string = ""): string | undefined {
  const [, folder = "", host, name] = /^(.*)\/([^/]+)\/(airlock\.crt|hosts\.toml)$/.exec(path) ?? [];
  const isOurs = name === "airlock.crt" || (text.startsWith(NOTICE) && text.includes(`://${host}/v2"`));
  return FOLDERS.includes(folder) && isOurs ? host : undefined;
}
