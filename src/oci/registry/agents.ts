import http from "node:http";
import https from "node:https";
import { isIP } from "node:net";
import type { Duplex } from "node:stream";
import tls from "node:tls";
import { withoutBrackets } from "../../base";
import { proxyFromEnvironment } from "./proxy";
import { withSystemCas } from "./system-cas";

export interface Route {
  /** Trusted in place of the public CAs. */
  ca?: string;
  /**
   * A proxy's URL. `true` honours `HTTPS_PROXY` and `NO_PROXY`, and trusts this machine's CAs. That is for upstreams,
   * and never for a site's mirror, since the nodes know nothing of them.
   */
  proxy?: string | boolean;
  /** Opens each connection, in place of this machine's own network. */
  tunnel?: (host: string, port: number) => Promise<Duplex>;
}

/** Node accepts a Common Name in place of a subject alternative name. Go, and so every node's runtime, does not. */
function checkServerIdentity(host: string, certificate: tls.PeerCertificate): Error | undefined {
  if (certificate.subjectaltname) return tls.checkServerIdentity(host, certificate);
  return Object.assign(new Error("its certificate has no subject alternative name"), { code: "NO_ALTNAME" });
}

/** Where a tunnel's stream lacks a socket's methods, which the agent calls. */
const SOCKET_METHODS = ["setKeepAlive", "setNoDelay", "setTimeout", "ref", "unref"];

function throughTunnel(agent: http.Agent, url: URL, tunnel: Required<Route>["tunnel"], options: object): http.Agent {
  const secure = url.protocol === "https:";
  const { hostname: host } = url;
  const open = async (): Promise<Duplex> => {
    const socket = await tunnel(host, Number(url.port || (secure ? 443 : 80)));
    if (secure) return tls.connect({ ...options, socket, host, servername: isIP(host) ? undefined : host });
    return Object.assign(socket, Object.fromEntries(SOCKET_METHODS.map((name) => [name, () => socket])));
  };
  const createConnection = (_options: unknown, done: (error: Error | null, socket?: Duplex) => void): void =>
    void open().then((socket) => done(null, socket), done);
  return Object.assign(agent, { createConnection });
}

/** Checks the certificate against the host of `url`, since behind a proxy Node mistakes an IP address for localhost. */
export function tlsOptions({ hostname, protocol }: URL, { ca, proxy }: Route): tls.ConnectionOptions {
  const secureContext = ca
    ? tls.createSecureContext({ ca })
    : proxy === true && protocol === "https:" && withSystemCas();
  return {
    checkServerIdentity: (_host, certificate) => checkServerIdentity(withoutBrackets(hostname), certificate),
    ...(secureContext && { secureContext }),
  };
}

export function proxyFor(url: URL, { proxy }: Route): string | undefined {
  return proxy === true ? proxyFromEnvironment(url) : proxy || undefined;
}

/** Keeps connections to the origin of `url`. */
export function agentFor(url: URL, route: Route, trust: tls.ConnectionOptions): http.Agent {
  const secure = url.protocol === "https:";
  const through = proxyFor(url, route);
  const options = { keepAlive: true };
  if (through) {
    // Loaded here, since most runs have no proxy.
    const { HttpsProxyAgent } = require("https-proxy-agent") as typeof import("https-proxy-agent");
    const { HttpProxyAgent } = require("http-proxy-agent") as typeof import("http-proxy-agent");
    return secure ? new HttpsProxyAgent(through, options) : new HttpProxyAgent(through, options);
  }
  // Node keeps no connection for a request that brings its own identity check, so the agent holds that.
  const agent = secure ? new https.Agent({ ...options, ...trust }) : new http.Agent(options);
  return route.tunnel ? throughTunnel(agent, url, route.tunnel, trust) : agent;
}
