import ipaddr from "ipaddr.js";
import { isAddress, withoutBrackets } from "./addresses";

/** As in Go, an IPv4 address that is written as IPv6 is that IPv4 address. */
function addressIn(text: string): ipaddr.IPv4 | ipaddr.IPv6 | undefined {
  return isAddress(text) || (text.includes(":") && ipaddr.IPv6.isValid(text)) ? ipaddr.process(text) : undefined;
}

function matches(entry: string, host: string, port: string): boolean {
  const address = addressIn(host);
  const [, start = "", bits] = /^(.+)\/(\d+)$/.exec(entry) ?? [];
  const network = addressIn(start);
  if (network) {
    const fits = Number(bits) <= network.toByteArray().length * 8;
    return fits && address?.kind() === network.kind() && address.match(network, Number(bits));
  }
  const [, bracketed, plain, only] = /^(?:\[(.*)\]|([^:]*)):([^:]*)$/.exec(entry) ?? [];
  if (only && only !== port) return false;
  const name = (bracketed ?? plain ?? entry).replace(/^\*\./, ".");
  if (address) return addressIn(name)?.toString() === address.toString();
  if (name === "" || addressIn(name)) return false;
  return name.startsWith(".") ? host.endsWith(name) : host === name || host.endsWith(`.${name}`);
}

/** Whether a `NO_PROXY` list names a URL's host, by the rules of Go, and so of Docker, Helm and containerd. */
export function isInNoProxy(url: URL, list: string): boolean {
  const host = withoutBrackets(url.hostname);
  const port = url.port || (url.protocol === "https:" ? "443" : "80");
  const entries = list.split(",").map((entry) => entry.trim().toLowerCase());
  return entries.some((entry) => entry === "*" || matches(entry, host, port));
}
