import { Failure, isInNoProxy } from "../../base";

const valuesOf = (...names: string[]): string[] =>
  names.flatMap((name) => [process.env[name], process.env[name.toUpperCase()]]).flatMap((value) => value || []);

/** Programs disagree on which spelling of the variable wins, so a host that any of them lists is exempt. */
function isExempt(url: URL): boolean {
  const entries = valuesOf("no_proxy", "npm_config_no_proxy").flatMap((list) => list.split(/[\s,]+/));
  // Beyond Go's rules, npm's allow spaces between entries, and `*` before any ending.
  const isEnding = (entry: string): boolean =>
    entry.startsWith("*") && url.hostname.endsWith(entry.slice(1).toLowerCase());
  return isInNoProxy(url, entries.join()) || entries.some(isEnding);
}

/** The proxy that the environment sets for a URL. */
export function proxyFromEnvironment(url: URL): string | undefined {
  const scheme = url.protocol.slice(0, -1);
  const names = [`npm_config_${scheme}_proxy`, `${scheme}_proxy`, "npm_config_proxy", "all_proxy"];
  const name = names.find((each) => valuesOf(each).length > 0);
  if (!name || isExempt(url)) return undefined;
  const [value = ""] = valuesOf(name);
  const proxy = value.includes("://") ? value.trim() : `http://${value.trim()}`;
  // An `@` after a slash shows a password that would be taken for a host and a port.
  if (/^https?:\/\/[^/?#]+(\/[^@]*)?$/i.test(proxy) && URL.canParse(proxy)) return proxy;
  // The value may hold a password.
  throw new Failure(
    `cannot use the proxy in ${name.toUpperCase()} for ${url.origin}`,
    /^socks/i.test(proxy) ? "it is a SOCKS proxy" : "it is not an http:// or https:// URL",
    `write it as http://host:port, with a password percent-encoded; or add ${url.hostname} to NO_PROXY`,
  );
}
