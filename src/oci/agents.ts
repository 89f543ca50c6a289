import http from "node:http";
import https from "node:https";
import { createSecureContext } from "node:tls";
import { getProxyForUrl } from "proxy-from-env";

export interface Route {
  /** Trusted in place of the system's CAs. */
  ca?: string;
  /** Honours `HTTPS_PROXY` and `NO_PROXY`. For upstreams, never for the site's own mirror. */
  proxy?: boolean;
}

/** Keeps connections to the origin of `url`. */
export function agentFor(url: URL, { ca, proxy }: Route): http.Agent {
  const secure = url.protocol === "https:";
  const through = proxy && getProxyForUrl(url.href);
  const options = { keepAlive: true, ...(ca && { secureContext: createSecureContext({ ca }) }) };
  if (!through) return secure ? new https.Agent(options) : new http.Agent(options);
  // Loaded here, since most runs have no proxy.
  const { HttpsProxyAgent } = require("https-proxy-agent") as typeof import("https-proxy-agent");
  const { HttpProxyAgent } = require("http-proxy-agent") as typeof import("http-proxy-agent");
  return secure ? new HttpsProxyAgent(through, options) : new HttpProxyAgent(through, options);
}
