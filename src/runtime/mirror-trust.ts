import { NOTICE } from "../files/managed";
import { DRIVERS } from "./drivers";

const FOLDERS = DRIVERS.map(({ certificates }) => certificates);

/** Ends a file that leads a mirror's old name to its new address. */
export const MOVED_NOTICE =
  "# The mirror has moved. This stays while a workload has its old address in the name of an image.\n";

/** The mirror whose CA or credentials a file holds. A file that only redirects another registry does not count. */
export function mirrorOfFile(path: string, text: string = ""): string | undefined {
  const [, folder = "", host, name] = /^(.*)\/([^/]+)\/(airlock\.crt|hosts\.toml)$/.exec(path) ?? [];
  const isOurs =
    name === "airlock.crt" ||
    (text.startsWith(NOTICE) && (text.includes(`://${host}/v2"`) || text.includes(MOVED_NOTICE)));
  return FOLDERS.includes(folder) && isOurs ? host : undefined;
}
