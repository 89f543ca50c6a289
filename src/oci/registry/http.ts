import http from "node:http";
import https from "node:https";
import { isIP } from "node:net";
import type { ConnectionOptions } from "node:tls";
import { codeOf, Failure, memo, messageOf, orUndefined, VERSION, withoutBrackets } from "../../base";
import { agentFor, proxyFor, type Route, tlsOptions } from "./agents";
import { BUSY, busy, lost, type Response, shown } from "./response";

export interface Request {
  method?: "GET" | "HEAD" | "POST" | "PUT" | "DELETE";
  headers?: Record<string, string>;
  /** A function, so that a retry can read the bytes again. Each chunk is sent before the next is asked for. */
  body?: () => Promise<Buffer | AsyncIterable<Buffer>>;
  /** The answer is small and a drift review waits for it, so give up sooner. Default: true for HEAD. */
  brief?: boolean;
}

const isBrief = ({ method, brief }: Request): boolean => brief ?? method === "HEAD";

export interface HttpOptions extends Route {
  signal?: AbortSignal;
}

const MAX_REDIRECTS = 5;
const CONNECT_MS = 5_000;
/** A resolver asks again after 5 s, and may have three servers to try twice. */
const LOOKUP_MS = 35_000;
const SILENCE_MS = 120_000;

const FIXES: [RegExp, string][] = [
  [/CERT_(HAS_EXPIRED|NOT_YET_VALID)/, "check this machine's clock, and the dates of the server's certificate"],
  [/ALTNAME/, "use an address that the server's certificate lists as a subject alternative name"],
  [/CERT|SIGNATURE/, "trust the server's CA: mirror.caFile for a mirror, NODE_EXTRA_CA_CERTS for an upstream"],
  [/wrong.version|packet.length/i, "the server speaks plain HTTP; write http:// if that is intended"],
];

const RESET = /ECONNRESET|EPIPE|EAI_AGAIN/;
const BROKEN = /ECONNRESET|EPIPE|ETIMEDOUT|EAI_AGAIN|was silent/;

/** The server had closed a keep-alive connection. Each retry discards one, so retrying ends. */
class StaleConnection extends Error {}

async function writeChunks(request: http.ClientRequest, chunks: AsyncIterable<Buffer>): Promise<void> {
  // A request that closes before it has a socket never calls back.
  let wake = (): void => {};
  request.once("close", () => wake());
  for await (const chunk of chunks) {
    if (request.destroyed) return;
    const failed = await new Promise<unknown>((resolve) => {
      wake = () => resolve(true);
      request.write(chunk, resolve);
    });
    if (failed) return;
  }
  request.end();
}

export class Http {
  private readonly origins = new Map<string, { agent: http.Agent; trust: ConnectionOptions }>();

  constructor(private readonly options: HttpOptions) {}

  /** Follows redirects of reads, but not with `Authorization` to another origin. Callers repeat on a `Retryable` failure. */
  async send(start: URL, request: Request = {}): Promise<Response> {
    let url = start;
    const { authorization: _authorization, ...anonymous } = request.headers ?? {};
    for (let hops = 0; hops <= MAX_REDIRECTS; hops++) {
      const response = await this.once(url, url.origin === start.origin ? request : { ...request, headers: anonymous });
      if (BUSY.includes(response.statusCode)) throw await busy(request.method ?? "GET", response);
      const { location } = response.headers;
      if (Math.floor(response.statusCode / 100) !== 3 || typeof location !== "string" || request.body) return response;
      response.body.resume();
      url = new URL(location, url);
    }
    throw new Failure(`cannot read ${shown(start)}`, `it redirects more than ${MAX_REDIRECTS} times`);
  }

  private async once(url: URL, request: Request): Promise<Response> {
    const body = await request.body?.();
    try {
      return await this.exchange(url, request, body);
    } catch (error) {
      if (error instanceof Failure || this.options.signal?.aborted) throw error;
      if (error instanceof StaleConnection && !request.body) return this.once(url, request);
      const said = `${codeOf(error)} ${messageOf(error)}`;
      // A review must not wait for a silent server again and again.
      if ((isBrief(request) ? RESET : BROKEN).test(said)) throw lost(url, error);
      const fix = FIXES.find(([code]) => code.test(said))?.[1];
      const proxy = proxyFor(url, this.options);
      const around = this.options.proxy === true ? `add ${url.hostname} to NO_PROXY` : "remove mirror.proxy";
      throw new Failure(
        `no answer from ${url.origin}${proxy ? ` through the proxy ${orUndefined(() => new URL(proxy).host)}` : ""}`,
        messageOf(error) || codeOf(error),
        fix ??
          (proxy
            ? `check the proxy and the address; or, to connect directly, ${around}`
            : "check the address, that the server is running, and that no firewall blocks it"),
      );
    }
  }

  private exchange(url: URL, request: Request, body?: Buffer | AsyncIterable<Buffer>): Promise<Response> {
    const { method = "GET" } = request;
    const headers = { "user-agent": `airlock/${VERSION}`, ...request.headers };
    const { agent, trust } = memo(this.origins, url.origin, () => {
      const trust = tlsOptions(url, this.options);
      return { agent: agentFor(url, this.options, trust), trust };
    });
    return new Promise((resolve, reject) => {
      const { signal, proxy } = this.options;
      const client = url.protocol === "https:" ? https : http;
      const sent = client.request(url, { method, headers, agent, signal, ...(proxy && trust) });
      const giveUp = (what: string, ms: number) => (): void => {
        const error = new Error(`${what} ${ms / 1000} s`);
        reject(error);
        sent.destroy(error);
      };
      // A tunnel may have to log in first, and has a limit of its own for that.
      const isNamed = !isIP(withoutBrackets(url.hostname));
      const connectMs = this.options.tunnel ? SILENCE_MS : CONNECT_MS + (isNamed ? LOOKUP_MS : 0);
      let connecting = setTimeout(giveUp("no connection within", connectMs), connectMs);
      sent.once("socket", (socket) => {
        if (!socket.connecting) return clearTimeout(connecting);
        socket.once("connect", () => clearTimeout(connecting));
        socket.once("lookup", () => {
          clearTimeout(connecting);
          connecting = setTimeout(giveUp("no connection within", CONNECT_MS), CONNECT_MS);
        });
      });
      // A review must not hang on a server that accepts and then stalls.
      const silence = isBrief(request) ? 2 * CONNECT_MS : SILENCE_MS;
      sent.setTimeout(silence, giveUp("it was silent for", silence));
      sent.on("error", (error) =>
        reject(sent.reusedSocket && codeOf(error) === "ECONNRESET" ? new StaleConnection("ECONNRESET") : error),
      );
      sent.once("response", (response) => {
        if (method === "HEAD") response.resume();
        resolve({ url, statusCode: response.statusCode ?? 0, headers: response.headers, body: response });
      });
      sent.once("close", () => clearTimeout(connecting));
      if (body === undefined || Buffer.isBuffer(body)) sent.end(body);
      else writeChunks(sent, body).catch((error: Error) => sent.destroy(error));
    });
  }
}
