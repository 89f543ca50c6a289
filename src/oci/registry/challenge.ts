import { basicCredentials, Failure, jsonIn, type Login, valueAt } from "../../base";
import { readSmall } from "../content";
import { TOKEN_USER } from "./docker-login";
import type { Http, Request } from "./http";
import { answerOf, bodyOf, shown } from "./response";

function tokenRequest(url: URL, query: URLSearchParams, login?: Login): Request {
  if (login?.username !== TOKEN_USER) {
    for (const [key, value] of query) url.searchParams.append(key, value);
    return { headers: login ? { authorization: `Basic ${basicCredentials(login)}` } : {} };
  }
  const form = new URLSearchParams({
    grant_type: "refresh_token",
    refresh_token: login.password,
    client_id: "airlock",
  });
  const headers = { "content-type": "application/x-www-form-urlencoded" };
  return { method: "POST", headers, body: async () => Buffer.from(`${form}&${query}`) };
}

/** Gives the `Authorization` that answers a registry's challenge: the credentials, or a token obtained with them. */
export async function answerChallenge(
  http: Http,
  origin: string,
  challenge: string,
  defaultScope: string,
  login?: Login,
): Promise<string | undefined> {
  if (!/^bearer /i.test(challenge)) return login && `Basic ${basicCredentials(login)}`;
  const fields = new Map(
    [...challenge.matchAll(/(\w+)="([^"]*)"/g)].map(([, key = "", value]) => [key.toLowerCase(), value]),
  );
  const url = new URL(fields.get("realm") ?? "", origin);
  if (login && url.protocol === "http:" && origin.startsWith("https:")) {
    throw new Failure(
      `${origin} asks for credentials over plain HTTP`,
      `its token address is ${shown(url)}`,
      "set the registry's external URL to its https:// address",
    );
  }
  const query = new URLSearchParams();
  if (fields.get("service")) query.set("service", fields.get("service") ?? "");
  for (const scope of (fields.get("scope") ?? defaultScope).split(" ")) query.append("scope", scope);
  const response = await http.send(url, tokenRequest(url, query, login));
  if (response.statusCode !== 200)
    throw new Failure(
      `${shown(url)} refused the credentials for ${origin}`,
      await answerOf(response),
      "check the credentials",
    );
  const granted = jsonIn(String(await readSmall(bodyOf(response), "a token")));
  const token = valueAt(granted, ["token"]) || valueAt(granted, ["access_token"]);
  if (typeof token === "string") return `Bearer ${token}`;
  throw new Failure(
    `${shown(url)} gave no token for ${origin}`,
    "its reply is not the JSON of a token service",
    "check for a proxy or a sign-in page on the way",
  );
}
