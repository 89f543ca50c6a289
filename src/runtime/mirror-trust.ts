import { NOTICE } from "../files/managed";
import { DRIVERS } from "./drivers";

const FOLDERS = DRIVERS.map(({ certificates }) => certificates);

/** The mirror that a file gives trust in. One that only redirects another registry gives none. */
export function mirrorOfFile(path: string, text: string = ""): string | undefined {
  const [, folder = "", host, name] = /^(.*)\/([^/]+)\/(airlock\.crt|hosts\.toml)$/.exec(path) ?? [];
  const isOurs = name === "airlock.crt" || (text.startsWith(NOTICE) && text.includes(`://${host}/v2"`));
  return FOLDERS.includes(folder) && isOurs ? host : undefined;
}
