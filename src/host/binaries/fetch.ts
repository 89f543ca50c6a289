import { basicCredentials, type Login, type Script, sh } from "../../base";
import { RUN } from "../../files/places";

/** Where a node can get a file by itself. */
export interface RemoteFile {
  url: string;
  ca?: string;
  login?: Login;
}

export const FETCH_TOOLS = ["curl", "wget"];

/**
 * Defines `fetched`, which prints the file, and sets `$options`, a folder that the caller removes. Credentials go in a
 * file, to stay out of process arguments. The progress output keeps the connection from timing out.
 */
export function fetchFunction({ url, ca, login }: RemoteFile): Script {
  const header = login && `Authorization: Basic ${basicCredentials(login)}`;
  const trusting = (flag: string): Script => (ca ? sh`${flag} "$options/ca"` : sh``);
  return sh`mkdir -p ${RUN}; options=$(mktemp -d ${RUN}/fetch.XXXXXX)
printf %s ${ca ?? ""} > "$options/ca"
printf %s ${header ? `header = "${header}"\n` : ""} > "$options/curl"
printf %s ${header ? `header = ${header}\n` : ""} > "$options/wget"
fetched() {
  if command -v curl >/dev/null; then
    curl -q --config "$options/curl" ${trusting("--cacert")} --fail --globoff --noproxy '*' --connect-timeout 10 --speed-time 30 ${url}
  else
    wget --config "$options/wget" ${trusting("--ca-certificate")} --no-proxy --no-hsts --max-redirect 0 --tries 1 --timeout 30 --progress dot:mega -O - ${url}
  fi
}`;
}
