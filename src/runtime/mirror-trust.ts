import { NOTICE } from "../files/managed";
import { DRIVERS } from "./drivers";

const FOLDERS = DRIVERS.map(({ certificates }) => certificates);

/** The mirror whose CA or credentials a file holds. A file that only redirects another registry does not count. */
export function mirrorOfFile(path: string, text: string = ""): string | undefined {
  const [, folder = "", host, name] = /^(.*)\/([^/]+)\/(airlock\.crt|hosts\.toml)$/.exec(path) ?? [];
  const isOurs = name === "airlock.crt" || (text.startsWith(NOTICE) && text.includes(`://${host}/v2"`));
  return FOLDERS.includes(folder) && isOurs ? host : undefined;
}
