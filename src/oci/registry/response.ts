import type { IncomingHttpHeaders } from "node:http";
import type { Readable } from "node:stream";
import { messageOf } from "../../base";
import { Retryable } from "./retry";

export interface Response {
  /** The one that answered, after any redirects. */
  url: URL;
  statusCode: number;
  headers: IncomingHttpHeaders;
  /** Read it or `resume` it, or its connection stays taken. */
  body: Readable;
}

/** A URL without its query and credentials, which may be secrets. */
export function shown(url: URL): string {
  return `${url.origin}${url.pathname}`;
}

export const BUSY = [408, 429, 500, 502, 503, 504];

export function lost(url: URL, error: unknown): Retryable {
  return new Retryable(`the connection to ${url.origin} was lost`, messageOf(error), "check the link, and try again");
}

/** A reply's body, in which a broken connection is a `Retryable` failure. */
export async function* bodyOf({ url, body }: Response): AsyncGenerator<Buffer> {
  try {
    yield* body;
  } catch (error) {
    throw (error as Error).name === "AbortError" ? error : lost(url, error);
  }
}

/** The status, and the start of what the server said. */
export async function answerOf({ statusCode, body }: Response): Promise<string> {
  let said = "";
  try {
    for await (const chunk of body) {
      said += chunk;
      if (said.length > 300) break;
    }
  } catch {
    // The status is the answer.
  }
  return `the server answered ${statusCode} ${said.replace(/\s+/g, " ").slice(0, 300)}`.trim();
}

export async function busy(method: string, response: Response): Promise<Retryable> {
  const answer = await answerOf(response);
  const limited = response.statusCode === 429;
  const full = /no space left|"Err":28\b/.test(answer);
  const fix = full ? "free some disk space on the server" : "look at the server's log and its free disk space";
  const failure = new Retryable(
    `${method} ${shown(response.url)} failed`,
    full ? `its disk is full (${answer})` : answer,
    limited ? "it limits the rate; log in with `docker login`, or try again later" : fix,
  );
  failure.status = response.statusCode;
  const asked = String(response.headers["retry-after"]);
  const seconds = /^\d+$/.test(asked) ? Number(asked) : (Date.parse(asked) - Date.now()) / 1000;
  if (seconds >= 0) failure.waitSeconds = seconds;
  return failure;
}

/** Part of some content: its bytes from `offset`, which is 0 where the server cannot skip. */
export interface Rest {
  bytes: AsyncIterable<Buffer>;
  offset: number;
  /** Of the whole. */
  size?: number;
}

export const rangeFrom = (offset: number): Record<string, string> => (offset > 0 ? { range: `bytes=${offset}-` } : {});

export function restOf(response: Response, asked: number): Rest {
  const offset = response.statusCode === 206 ? asked : 0;
  return { bytes: bodyOf(response), offset, size: offset + Number(response.headers["content-length"]) || undefined };
}
