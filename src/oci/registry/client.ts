import { Readable } from "node:stream";
import { basicCredentials, catching, Failure, isTree, jsonIn, type Login, memo, sha256 } from "../../base";
import {
  type Blob,
  type Descriptor,
  MANIFEST_TYPES,
  type Manifest,
  measure,
  OCI_INDEX,
  parseManifest,
  readSmall,
  type Source,
  verified,
  wrongContent,
} from "../content";
import type { Meter } from "../meter";
import { answerChallenge } from "./challenge";
import { Http, type HttpOptions, type Request } from "./http";
import { answerOf, bodyOf, type Response, type Rest, rangeFrom, restOf, shown } from "./response";
import { Retryable, retrying } from "./retry";

export interface RegistryOptions extends HttpOptions {
  /** A function is called once for each repository, and only when the registry asks for credentials. */
  login?: Login | ((path: string) => Promise<Login | undefined>);
}

/** The registry understood a request, and said no. */
export class Refusal extends Failure {
  constructor(
    readonly status: number,
    ...words: ConstructorParameters<typeof Failure>
  ) {
    super(...words);
  }
}

/** The registry has a manifest under this digest, and cannot serve it. */
export class Unreadable extends Failure {
  constructor(
    place: string,
    readonly digest: string,
    readonly fault: string,
  ) {
    super(`${place} is damaged`, `the manifest ${digest} ${fault}`);
  }
}

const accept = MANIFEST_TYPES.join(", ");
const MAX_TAG_PAGES = 1000;
const MAX_REFERRER_PAGES = 100;
/** The specification says 404. Registries from before it also answer with the others. */
const NO_REFERRERS_API = [400, 404, 405, 406];
/** A bad link seldom breaks this often in a row between an answer's headers and its one byte. */
const CUTS_TO_BE_SURE = 3;

/** A client of the OCI distribution protocol, with basic or token authentication. */
export class Registry {
  readonly http: Http;
  /** It has asked for basic authentication, so no other repository waits to be asked. */
  wantsBasic = false;
  private readonly logins = new Map<string, Promise<Login | undefined>>();
  private readonly repositories = new Map<string, Repository>();

  constructor(
    readonly origin: string,
    readonly options: RegistryOptions,
  ) {
    this.http = new Http(options);
  }

  repository(path: string): Repository {
    return memo(this.repositories, path, () => new Repository(this, path));
  }

  login(path: string): Promise<Login | undefined> {
    const { login } = this.options;
    return memo(this.logins, path, async () => (typeof login === "function" ? login(path) : login));
  }
}

export class Repository implements Source {
  /** A push token allows pulls too. */
  private readonly tokens: { pull?: string; push?: string } = {};

  constructor(
    private readonly registry: Registry,
    readonly path: string,
  ) {}

  /** What a tag or a digest names here, if anything. One of `candidates` is found even if its manifest is damaged. */
  async digestOf(reference: string, candidates: string[] = []): Promise<string | undefined> {
    const head: Request = { method: "HEAD", headers: { accept } };
    let response: Response;
    try {
      response = await this.readingManifest(reference, candidates, () =>
        this.call(`manifests/${reference}`, head, [200, 404]),
      );
    } catch (error) {
      if (error instanceof Unreadable) return error.digest;
      throw error;
    }
    if (response.statusCode === 404) return undefined;
    const digest = response.headers["docker-content-digest"];
    return typeof digest === "string" ? digest : (await this.manifest(reference)).descriptor.digest;
  }

  /** Returns undefined for a missing manifest, and throws `Unreadable` for a damaged one. */
  storedManifest(digest: string): Promise<Manifest | undefined> {
    const what = `${this.describe()} ${digest}`;
    return this.readingManifest(digest, [digest], async () => {
      const response = await this.call(`manifests/${digest}`, { headers: { accept }, brief: true }, [200, 404]);
      const bytes = await readSmall(bodyOf(response), what);
      if (response.statusCode === 404) return undefined;
      if (sha256(bytes) !== digest) throw new Unreadable(this.describe(), digest, "does not match its digest");
      return parseManifest(bytes, what);
    });
  }

  manifest(reference: string): Promise<Manifest> {
    const what = `${this.describe()} ${reference}`;
    return this.retrying(async () => {
      const response = await this.call(`manifests/${reference}`, { headers: { accept } }, [200]);
      const bytes = await readSmall(bodyOf(response), what);
      if (reference.includes(":") && sha256(bytes) !== reference) throw wrongContent(this.describe(), reference);
      return parseManifest(bytes, what);
    });
  }

  async open(digest: string): Promise<Readable> {
    const response = await this.ask(`blobs/${digest}`, {}, [200]);
    const bytes = verified(bodyOf(response), digest, () => wrongContent(this.describe(), digest));
    return Readable.from(bytes, { highWaterMark: 2 });
  }

  async openFrom(digest: string, offset: number): Promise<Rest> {
    return restOf(await this.call(`blobs/${digest}`, { headers: rangeFrom(offset) }, [200, 206]), offset);
  }

  async hasBlob(digest: string): Promise<boolean> {
    return (await this.ask(`blobs/${digest}`, { method: "HEAD" }, [200, 404])).statusCode === 200;
  }

  /**
   * Asks for the last byte, since a registry that caches descriptors answers HEAD with the size that a blob once had.
   * Such a registry promises that byte and then sends none, which gives "cut".
   */
  async servedSize({ digest, size }: Blob): Promise<number | "cut" | undefined> {
    const last = Math.max(0, size - 1);
    const request: Request = { headers: { range: `bytes=${last}-${last}` }, brief: true };
    let cuts = 0;
    return this.retrying(async () => {
      let response = await this.call(`blobs/${digest}`, request, [200, 206, 404, 416]);
      // A server that ignores ranges sends the whole blob.
      if (response.statusCode === 200) response.body.destroy();
      else if (response.statusCode !== 206) response.body.resume();
      if (response.statusCode === 416) response = await this.call(`blobs/${digest}`, { method: "HEAD" }, [200, 404]);
      const { statusCode, headers } = response;
      if (statusCode === 404) return undefined;
      if (statusCode === 200) return Number(headers["content-length"] ?? size);
      try {
        await readSmall(bodyOf(response), `the end of ${digest}`);
      } catch (error) {
        if (error instanceof Retryable && ++cuts === CUTS_TO_BE_SURE) return "cut";
        throw error;
      }
      return Number(/\/(\d+)$/.exec(headers["content-range"] ?? "")?.[1] ?? size);
    });
  }

  /** The digest of what it really sends for a blob. */
  hashOf(digest: string, meter?: Meter): Promise<string> {
    return this.retrying(async () => {
      const bytes = bodyOf(await this.call(`blobs/${digest}`, {}, [200]));
      return (await measure(meter?.count(bytes) ?? bytes)).digest;
    });
  }

  /** With `holder`, the registry is first asked to link the copy that it has in that repository. */
  putBlob({ digest, size }: Blob, body: Request["body"], holder?: Repository): Promise<void> {
    const start = (query: string): Promise<Response> =>
      this.call(`blobs/uploads/${query}`, { method: "POST" }, [201, 202]);
    const mount = (from: string): Promise<Response> =>
      start(`?${new URLSearchParams({ mount: digest, from })}`).catch(catching(Refusal, () => start("")));
    return this.retrying(async () => {
      const started = await (holder ? mount(holder.path) : start(""));
      started.body.resume();
      if (started.statusCode === 201) return;
      const location = new URL(String(started.headers.location), this.registry.origin);
      location.searchParams.set("digest", digest);
      const headers = { "content-type": "application/octet-stream", "content-length": String(size) };
      (await this.call(location.href, { method: "PUT", headers, body }, [201])).body.resume();
    });
  }

  async putManifest(reference: string, { bytes, descriptor }: Manifest): Promise<void> {
    const headers = { "content-type": descriptor.mediaType };
    const request: Request = { method: "PUT", headers, body: async () => bytes };
    const { body, headers: answer } = await this.ask(`manifests/${reference}`, request, [201]);
    body.resume();
    const stored = answer["docker-content-digest"] ?? descriptor.digest;
    if (stored === descriptor.digest) return;
    throw new Failure(
      `${this.describe()} rewrote the manifest ${descriptor.digest}`,
      `it stored ${stored}`,
      "turn off its conversion of manifests",
    );
  }

  /** Deleting by digest also deletes every tag of that manifest. Few registries delete by tag. */
  async deleteManifest(reference: string): Promise<void> {
    (await this.ask(`manifests/${reference}`, { method: "DELETE" }, [200, 202, 404])).body.resume();
  }

  async tags(): Promise<string[]> {
    const tags: string[] = [];
    const what = `the tags of ${this.describe()}`;
    let page: string | undefined = "tags/list";
    for (let count = 0; page; count++) {
      if (count === MAX_TAG_PAGES)
        throw new Failure(`cannot read ${what}`, `the list has more than ${MAX_TAG_PAGES} pages`);
      const response = await this.ask(page, {}, [200, 404]);
      const list = jsonIn((await readSmall(bodyOf(response), what)).toString());
      if (response.statusCode === 200) {
        if (!isTree(list))
          throw new Failure(`cannot read ${what}`, "the answer is not JSON", "check any proxy on the way");
        tags.push(...((list.tags ?? []) as string[]));
      }
      page = nextPage(response);
    }
    return tags;
  }

  /** Undefined if the registry has no referrers API. */
  referrers(subject: string): Promise<Descriptor[] | undefined> {
    const what = `the referrers of ${this.describe()}@${subject}`;
    const request: Request = { headers: { accept: OCI_INDEX }, brief: true };
    return this.retrying(async () => {
      const pages: Descriptor[][] = [];
      for (let page: string | undefined = `referrers/${subject}`; page; ) {
        if (pages.length === MAX_REFERRER_PAGES)
          throw new Failure(`cannot read ${what}`, `the list has more than ${MAX_REFERRER_PAGES} pages`);
        const response = await this.call(page, request, pages.length > 0 ? [200] : [200, ...NO_REFERRERS_API]);
        const bytes = await readSmall(bodyOf(response), what);
        // A proxy may answer any unknown path with a page of its own.
        const isList = response.statusCode === 200 && response.headers["content-type"]?.startsWith(OCI_INDEX);
        if (!isList && pages.length === 0) return undefined;
        pages.push(parseManifest(bytes, what).document.manifests ?? []);
        const next = nextPage(response);
        page = next && new URL(next, response.url).href;
      }
      return pages.flat();
    });
  }

  describe(): string {
    return `${this.registry.origin}/${this.path}`;
  }

  /**
   * Distribution answers 500 for a manifest that it cannot parse, as for any other fault. It answers a conditional
   * request before it reads the file, which shows that the server works, and which manifest a tag names.
   */
  private async readingManifest<T>(reference: string, candidates: string[], read: () => Promise<T>): Promise<T> {
    let status: number | undefined;
    try {
      return await this.retrying(() =>
        read().catch((error: unknown) => {
          status = error instanceof Retryable ? error.status : undefined;
          throw error;
        }),
      );
    } catch (error) {
      for (const digest of status === 500 ? candidates : []) {
        const request: Request = { method: "HEAD", headers: { accept, "if-none-match": `"${digest}"` } };
        if (await this.call(`manifests/${reference}`, request, [304]).catch(() => undefined))
          throw new Unreadable(this.describe(), digest, "cannot be read by the registry");
      }
      throw error;
    }
  }

  private retrying<T>(work: () => Promise<T>): Promise<T> {
    return retrying(work, this.registry.options.signal);
  }

  private ask(place: string, request: Request, expected: number[]): Promise<Response> {
    return this.retrying(() => this.call(place, request, expected));
  }

  private async call(place: string, request: Request, expected: number[]): Promise<Response> {
    const { registry } = this;
    const { http, origin } = registry;
    const url = new URL(place, `${origin}/v2/${this.path}/`);
    const isHome = (asked: URL): boolean => asked.origin === new URL(origin).origin;
    const send = (authorization?: string): Promise<Response> =>
      http.send(url, {
        ...request,
        headers: { ...request.headers, ...(isHome(url) && authorization && { authorization }) },
      });
    // A challenge says where to send the credentials, so one from another origin, after a redirect, is ignored.
    const challengeIn = ({ statusCode, url: answered, headers }: Response): string | undefined =>
      statusCode === 401 && isHome(answered) ? String(headers["www-authenticate"] ?? "") : undefined;
    const need = /^(GET|HEAD)$/.test(request.method ?? "GET") ? "pull" : "push";
    const token = this.tokens[need] ?? this.tokens.push;
    const login = registry.wantsBasic ? await registry.login(this.path) : undefined;
    let response = await send(token ?? (login && `Basic ${basicCredentials(login)}`));
    // Harbor answers `Basic` to a token that it refuses, and names its token service only to a request with none.
    if (token && /^basic/i.test(challengeIn(response) ?? "")) {
      response.body.resume();
      response = await send();
    }
    const challenge = challengeIn(response);
    if (challenge !== undefined) {
      response.body.resume();
      const scope = `repository:${this.path}:${need === "pull" ? "pull" : "pull,push"}`;
      const answer = await answerChallenge(http, origin, challenge, scope, await registry.login(this.path));
      if (answer?.startsWith("Basic")) registry.wantsBasic = true;
      this.tokens[need] = answer?.startsWith("Bearer") ? answer : undefined;
      response = await send(answer);
    }
    if (expected.includes(response.statusCode)) return response;
    throw await refusal(request.method ?? "GET", response);
  }
}

const nextPage = ({ headers }: Response): string | undefined =>
  /<([^>]+)>;\s*rel="?next/.exec(String(headers.link))?.[1];

async function refusal(method: string, response: Response): Promise<Failure> {
  const { url, statusCode } = response;
  const answer = await answerOf(response);
  const what = `${method} ${shown(url)} was refused`;
  // An upload that the registry has forgotten is started again.
  if (/BLOB_UPLOAD_(UNKNOWN|INVALID)/.test(answer)) return new Retryable(what, answer, "try again");
  const writes = method !== "GET" && method !== "HEAD";
  const project = `that the project ${url.pathname.split("/")[2]} exists`;
  const fixes: Record<number, string> = {
    401: `check the credentials, and ${writes ? project : `${project} and holds the image`}`,
    403: `check that the credentials allow this, and ${project}`,
    404: writes ? `check ${project}` : "check the image's name and tag",
    405: "the registry is read-only, a pull-through cache, or does not allow this; use one that does",
    407: "put the proxy's credentials in its URL",
    413: "raise the limit on uploads in the proxy in front of the registry",
    415: "the registry takes only OCI media types, and converting the image would change its digest; in zot, add docker2s2 to http.compat",
  };
  const fix = /project .*not found/i.test(answer) ? `check ${project}` : fixes[statusCode];
  return new Refusal(statusCode, what, answer, fix);
}
