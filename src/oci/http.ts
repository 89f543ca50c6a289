import type { Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import type { Dispatcher } from "undici";
import { codeOf, Failure, messageOf } from "../spec/failure";

/** `url` is the one that answered, after any redirects. */
export type Response = Dispatcher.ResponseData & { url: URL };

export interface Request {
  method?: "GET" | "HEAD" | "POST" | "PUT";
  headers?: Record<string, string>;
  /** A function, so that a retry gets the bytes anew. */
  body?: () => Promise<Buffer | Readable>;
}

export interface HttpOptions {
  /** Trusted in place of the system's CAs. */
  ca?: string;
  /** Honours `HTTPS_PROXY` and `NO_PROXY`. For upstreams, never for the site's own mirror. */
  proxy?: boolean;
  signal?: AbortSignal;
}

/** No answer came, so nothing is known about what the server holds. */
export class NoAnswer extends Failure {}

const MAX_REDIRECTS = 5;
const ATTEMPTS = 3;
const CONNECT_MS = 5_000;
const SILENCE_MS = 120_000;

const FIXES: [RegExp, string][] = [
  [/CERT_(HAS_EXPIRED|NOT_YET_VALID)/, "check this machine's clock, and the dates of the server's certificate"],
  [/ALTNAME/, "use an address that the server's certificate lists"],
  [/CERT|SIGNATURE/, "trust the server's CA: mirror.caFile for a mirror, NODE_EXTRA_CA_CERTS for an upstream"],
  [/WRONG_VERSION|PACKET_LENGTH/, "the server speaks plain HTTP; write http:// if that is intended"],
];

/** A URL without its query and login, which may be secrets. */
export function shown(url: URL): string {
  return `${url.origin}${url.pathname}`;
}

export class Http {
  private dispatcher?: Dispatcher;

  constructor(private readonly options: HttpOptions) {}

  /** Follows redirects of reads. `Authorization` never follows one to another origin. */
  async send(start: URL, request: Request = {}): Promise<Response> {
    let url = start;
    const { authorization: _authorization, ...anonymous } = request.headers ?? {};
    for (let hops = 0; hops <= MAX_REDIRECTS; hops++) {
      const response = await this.retrying(
        url,
        url.origin === start.origin ? request : { ...request, headers: anonymous },
      );
      const { location } = response.headers;
      if (Math.floor(response.statusCode / 100) !== 3 || typeof location !== "string" || request.body) return response;
      await response.body.dump();
      url = new URL(location, url);
    }
    throw new Failure(`cannot read ${shown(start)}`, `it redirects more than ${MAX_REDIRECTS} times`);
  }

  private async retrying(url: URL, request: Request): Promise<Response> {
    for (let attempt = 1; ; attempt++) {
      const response = await this.once(url, request);
      if (attempt === ATTEMPTS || ![429, 502, 503, 504].includes(response.statusCode)) return response;
      await response.body.dump();
      await sleep(500 * attempt ** 2, undefined, { signal: this.options.signal });
    }
  }

  private async once(url: URL, { method = "GET", headers, body }: Request): Promise<Response> {
    // Loaded here, since a program that imports Airlock makes no request.
    const { Agent, EnvHttpProxyAgent, request } = require("undici") as typeof import("undici");
    const { ca, proxy, signal } = this.options;
    const proxied = proxy && Object.keys(process.env).some((name) => /^https?_proxy$/i.test(name));
    const settings = { connect: { ca, timeout: CONNECT_MS }, bodyTimeout: SILENCE_MS };
    this.dispatcher ??= proxied ? new EnvHttpProxyAgent(settings) : new Agent(settings);
    try {
      // A review sends only HEAD, and must not hang on a server that accepts and then stalls.
      const headersTimeout = method === "HEAD" ? 2 * CONNECT_MS : SILENCE_MS;
      const response = await request(url, {
        method,
        headers,
        body: await body?.(),
        dispatcher: this.dispatcher,
        headersTimeout,
        signal,
      });
      return { ...response, url };
    } catch (error) {
      if (error instanceof Failure || signal?.aborted) throw error;
      const fix = FIXES.find(([code]) => code.test(codeOf(error) ?? ""))?.[1];
      const reason = messageOf(error) || codeOf(error);
      throw new NoAnswer(
        `no answer from ${url.origin}`,
        reason,
        fix ?? "check the address, and that the server runs and no firewall is between",
      );
    }
  }
}
