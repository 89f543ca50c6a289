import http from "node:http";
import https from "node:https";
import type { Readable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { codeOf, Failure, messageOf } from "../spec/failure";
import { agentFor, type Route } from "./agents";

export interface Response {
  /** The one that answered, after any redirects. */
  url: URL;
  statusCode: number;
  headers: http.IncomingHttpHeaders;
  /** Read it or `resume` it, or its connection stays taken. */
  body: Readable;
}

export interface Request {
  method?: "GET" | "HEAD" | "POST" | "PUT";
  headers?: Record<string, string>;
  /** A function, so that a retry gets the bytes anew. */
  body?: () => Promise<Buffer | Readable>;
}

export interface HttpOptions extends Route {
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
  [/wrong.version|packet.length/i, "the server speaks plain HTTP; write http:// if that is intended"],
];

/** A URL without its query and login, which may be secrets. */
export function shown(url: URL): string {
  return `${url.origin}${url.pathname}`;
}

export class Http {
  private readonly agents = new Map<string, http.Agent>();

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
      response.body.resume();
      url = new URL(location, url);
    }
    throw new Failure(`cannot read ${shown(start)}`, `it redirects more than ${MAX_REDIRECTS} times`);
  }

  private async retrying(url: URL, request: Request): Promise<Response> {
    for (let attempt = 1; ; attempt++) {
      const response = await this.once(url, request);
      if (attempt === ATTEMPTS || ![429, 502, 503, 504].includes(response.statusCode)) return response;
      response.body.resume();
      await sleep(500 * attempt ** 2, undefined, { signal: this.options.signal });
    }
  }

  private async once(url: URL, request: Request): Promise<Response> {
    const body = await request.body?.();
    try {
      return await this.exchange(url, request, body);
    } catch (error) {
      if (error instanceof Failure || this.options.signal?.aborted) throw error;
      if (error instanceof StaleConnection) return this.once(url, request);
      const fix = FIXES.find(([code]) => code.test(`${codeOf(error)} ${messageOf(error)}`))?.[1];
      throw new NoAnswer(
        `no answer from ${url.origin}`,
        messageOf(error) || codeOf(error),
        fix ?? "check the address, and that the server runs and no firewall is between",
      );
    }
  }

  private exchange(url: URL, { method = "GET", headers }: Request, body?: Buffer | Readable): Promise<Response> {
    const agent = this.agents.get(url.origin) ?? agentFor(url, this.options);
    this.agents.set(url.origin, agent);
    return new Promise((resolve, reject) => {
      const client = url.protocol === "https:" ? https : http;
      const sent = client.request(url, { method, headers, agent, signal: this.options.signal });
      const giveUp = (what: string, ms: number) => (): void => void sent.destroy(new Error(`${what} ${ms / 1000} s`));
      const connecting = setTimeout(giveUp("no connection within", CONNECT_MS), CONNECT_MS);
      sent.once("socket", (socket) =>
        socket.connecting ? socket.once("connect", () => clearTimeout(connecting)) : clearTimeout(connecting),
      );
      // A review sends only HEAD, and must not hang on a server that accepts and then stalls.
      const silence = method === "HEAD" ? 2 * CONNECT_MS : SILENCE_MS;
      sent.setTimeout(silence, giveUp("it was silent for", silence));
      sent.on("error", (error) =>
        reject(sent.reusedSocket && codeOf(error) === "ECONNRESET" ? new StaleConnection() : error),
      );
      sent.once("response", (response) => {
        if (method === "HEAD") response.resume();
        resolve({ url, statusCode: response.statusCode ?? 0, headers: response.headers, body: response });
      });
      sent.once("close", () => clearTimeout(connecting));
      if (body === undefined || Buffer.isBuffer(body)) sent.end(body);
      else {
        sent.once("close", () => body.destroy());
        body.once("error", (error) => sent.destroy(error)).pipe(sent);
      }
    });
  }
}

/** The server had closed a kept connection. Each try uses one up, so the tries end. */
class StaleConnection extends Error {}
