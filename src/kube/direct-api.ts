import { request } from "node:https";
import { text } from "node:stream/consumers";
import { Failure, messageOf, valueAt } from "../base";
import type { KubeClient } from "./client";
import { type KubeObject, NODES, type NodeObject, pathOf } from "./objects";

const REQUEST_SECONDS = 15;

export interface ApiLogin {
  /** The cluster's name. */
  name: string;
  /** `host:port`. */
  endpoint: string;
  ca: string;
  poolToken?: string;
  certificate?: string;
  privateKey?: string;
}

interface Answer {
  status: number;
  body: unknown;
}

const refusalIn = ({ status, body }: Answer): string | undefined =>
  status < 300 ? undefined : `${valueAt(body, ["reason"]) ?? status}: ${valueAt(body, ["message"]) ?? ""}`;

/** The cluster's API at its endpoint, for work that has no login on a control plane. */
export class DirectApi implements KubeClient {
  constructor(readonly login: ApiLogin) {}

  get name(): string {
    return this.login.endpoint;
  }

  async requireReady(): Promise<this> {
    await this.list(`${NODES}?limit=1`);
    return this;
  }

  /** Returns the response's body, and throws on any error status. */
  async ask<T>(method: string, path: string, body?: object, type?: string): Promise<T> {
    return this.bodyOf(await this.exchange(method, path, body, type), method, path);
  }

  async read<T>(path: string): Promise<T | undefined> {
    const answer = await this.exchange("GET", path);
    return answer.status === 404 ? undefined : this.bodyOf(answer, "GET", path);
  }

  get<T extends KubeObject>(name: string): Promise<T | undefined> {
    return this.read(pathOf(name));
  }

  async list<T extends KubeObject>(path: string): Promise<T[]> {
    return (await this.ask<{ items: T[] }>("GET", path)).items;
  }

  nodes(): Promise<NodeObject[]> {
    return this.list(NODES);
  }

  async write(verb: "create" | "replace", path: string, object: object): Promise<string | undefined> {
    return refusalIn(await this.exchange(verb === "create" ? "POST" : "PUT", path, object));
  }

  async patchNode(name: string, patch: object): Promise<string | undefined> {
    return refusalIn(await this.exchange("PATCH", pathOf(`node/${name}`), patch, "merge-patch+json"));
  }

  async remove(path: string): Promise<void> {
    const answer = await this.exchange("DELETE", path);
    if (answer.status !== 404) this.bodyOf(answer, "DELETE", path);
  }

  private bodyOf<T>(answer: Answer, method: string, path: string): T {
    const refusal = refusalIn(answer);
    if (!refusal) return answer.body as T;
    const fix = answer.status === 401 ? "run pulumi up in the stack that has the control planes" : undefined;
    throw new Failure(`${this.login.name}: its API refused ${method} ${path.split("?")[0]}`, refusal, fix);
  }

  private exchange(method: string, path: string, body?: object, type: string = "json"): Promise<Answer> {
    const { name, endpoint, ca, poolToken, certificate: cert, privateKey: key } = this.login;
    const headers = {
      "content-type": `application/${type}`,
      ...(poolToken && { authorization: `Bearer ${poolToken}` }),
    };
    const signal = AbortSignal.timeout(REQUEST_SECONDS * 1000);
    return new Promise<Answer>((resolve, reject) => {
      request(`https://${endpoint}${path}`, { method, headers, ca, cert, key, signal }, (response) =>
        text(response)
          .then((said) => (/json/.test(response.headers["content-type"] ?? "") ? JSON.parse(said) : { message: said }))
          .then((parsed) => resolve({ status: response.statusCode ?? 0, body: parsed }), reject),
      )
        .on("error", reject)
        .end(body && JSON.stringify(body));
    }).catch((error: unknown) => {
      throw new Failure(
        `${name}: its API does not answer at ${endpoint}`,
        signal.aborted ? `it was silent for ${REQUEST_SECONDS} s` : messageOf(error),
        "check that it runs, and that the machine which runs Pulumi can reach it",
      );
    });
  }
}
