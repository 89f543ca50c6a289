import { Readable } from "node:stream";
import { json } from "node:stream/consumers";
import { basicAuthorization } from "../render/containerd";
import { sha256, valueAt } from "../spec/data";
import { Failure } from "../spec/failure";
import type { Login } from "../spec/schema";
import {
  type Descriptor,
  MANIFEST_TYPES,
  type Manifest,
  parseManifest,
  readSmall,
  type Source,
  verified,
} from "./content";
import { Http, type HttpOptions, type Request, type Response, shown } from "./http";

export interface RegistryOptions extends HttpOptions {
  login?: Login;
}

const accept = MANIFEST_TYPES.join(", ");

/** A client of the OCI distribution protocol, with basic or token login. */
export class Registry {
  readonly http: Http;

  constructor(
    readonly origin: string,
    readonly options: RegistryOptions,
  ) {
    this.http = new Http(options);
  }

  repository(path: string): Repository {
    return new Repository(this, path);
  }
}

export class Repository implements Source {
  private authorization?: string;

  constructor(
    private readonly registry: Registry,
    private readonly path: string,
  ) {}

  /** What a tag or a digest names here, if anything. */
  async digestOf(reference: string): Promise<string | undefined> {
    const response = await this.call(`manifests/${reference}`, { method: "HEAD", headers: { accept } }, [200, 404]);
    if (response.statusCode === 404) return undefined;
    const digest = response.headers["docker-content-digest"];
    return typeof digest === "string" ? digest : (await this.manifest(reference)).descriptor.digest;
  }

  async manifest(reference: string): Promise<Manifest> {
    const what = `${this.describe()} ${reference}`;
    const response = await this.call(`manifests/${reference}`, { headers: { accept } }, [200]);
    const bytes = await readSmall(response.body, what);
    if (reference.includes(":") && sha256(bytes) !== reference) throw this.wrongBytes(reference);
    return parseManifest(bytes, what);
  }

  async open(digest: string): Promise<Readable> {
    const response = await this.call(`blobs/${digest}`, {}, [200]);
    return Readable.from(verified(response.body, digest, () => this.wrongBytes(digest)));
  }

  async hasBlob(digest: string): Promise<boolean> {
    return (await this.call(`blobs/${digest}`, { method: "HEAD" }, [200, 404])).statusCode === 200;
  }

  async putBlob({ digest, size }: Descriptor, body: () => Promise<Readable>): Promise<void> {
    const started = await this.call("blobs/uploads/", { method: "POST" }, [202]);
    started.body.resume();
    const location = new URL(String(started.headers.location), this.registry.origin);
    location.searchParams.set("digest", digest);
    const headers = { "content-type": "application/octet-stream", "content-length": String(size) };
    (await this.call(location.href, { method: "PUT", headers, body }, [201])).body.resume();
  }

  async putManifest(reference: string, { bytes, descriptor }: Manifest): Promise<void> {
    const request: Request = {
      method: "PUT",
      headers: { "content-type": descriptor.mediaType },
      body: async () => bytes,
    };
    (await this.call(`manifests/${reference}`, request, [201])).body.resume();
  }

  private describe(): string {
    return `${this.registry.origin}/${this.path}`;
  }

  private wrongBytes(digest: string): Failure {
    return new Failure(
      `${this.describe()} sent wrong content`,
      `the bytes do not match ${digest}`,
      "try again, and check any proxy on the way",
    );
  }

  private async call(place: string, request: Request, expected: number[]): Promise<Response> {
    const { http, origin } = this.registry;
    const url = new URL(place, `${origin}/v2/${this.path}/`);
    const isHome = (asked: URL): boolean => asked.origin === new URL(origin).origin;
    const send = (): Promise<Response> => {
      const login = isHome(url) && this.authorization ? { authorization: this.authorization } : undefined;
      return http.send(url, { ...request, headers: { ...request.headers, ...login } });
    };
    let response = await send();
    // A challenge names where the login goes, so one from the far end of a redirect is not answered.
    if (response.statusCode === 401 && isHome(response.url)) {
      response.body.resume();
      this.authorization = await this.answer(String(response.headers["www-authenticate"] ?? ""));
      response = await send();
    }
    if (expected.includes(response.statusCode)) return response;
    throw await refusal(request.method ?? "GET", response);
  }

  private async answer(challenge: string): Promise<string | undefined> {
    const { http, origin, options } = this.registry;
    const basic = options.login && basicAuthorization(options.login);
    if (!/^bearer /i.test(challenge)) return basic;
    const {
      realm = "",
      service,
      scope,
    } = Object.fromEntries([...challenge.matchAll(/(\w+)="([^"]*)"/g)].map(([, key, value]) => [key, value]));
    const url = new URL(realm, origin);
    if (basic && url.protocol === "http:" && origin.startsWith("https:")) {
      throw new Failure(
        `${origin} asks for the login over plain HTTP`,
        `its token address is ${shown(url)}`,
        "set the registry's external URL to its https:// address",
      );
    }
    if (service) url.searchParams.set("service", service);
    url.searchParams.set("scope", scope ?? `repository:${this.path}:pull`);
    const response = await http.send(url, { headers: basic ? { authorization: basic } : {} });
    if (response.statusCode !== 200) throw await refusal("GET", response);
    // The parser's message would quote the reply, which may hold a token.
    const granted: unknown = await json(response.body).catch(() => undefined);
    const token = valueAt(granted, ["token"]) || valueAt(granted, ["access_token"]);
    if (typeof token === "string") return `Bearer ${token}`;
    throw new Failure(
      `${shown(url)} gave no token for ${origin}`,
      "its reply is not the JSON of a token service",
      "check for a proxy or a sign-in page on the way",
    );
  }
}

const FIXES: Record<number, string> = {
  401: "check the login, and that the image exists",
  403: "check that the login may do this, and that the project exists",
  404: "check the image's name and tag",
  405: "this address is read-only; use one that accepts pushes",
  500: "look at the registry's log and its free disk space",
};

async function refusal(method: string, { url, statusCode, body }: Response): Promise<Failure> {
  const detail = (await readSmall(body, "the reply").catch(() => "")).toString().trim().slice(0, 300);
  return new Failure(
    `${method} ${shown(url)} was refused`,
    `the server answered ${statusCode} ${detail}`,
    FIXES[statusCode],
  );
}
