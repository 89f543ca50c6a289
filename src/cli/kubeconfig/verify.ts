import { request } from "node:https";
import { isIP } from "node:net";
import type { Duplex } from "node:stream";
import { text } from "node:stream/consumers";
import { connect } from "node:tls";
import { Failure, jsonIn, messageOf, oneLine, type Progress, valueAt, withoutBrackets } from "../../base";
import type { ApiLogin } from "../../kube/direct-api";
import type { Connection } from "../../ssh/connection";
import type { Identity } from "./request";

const REQUEST_SECONDS = 15;
const REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews";

interface Answer {
  status?: number;
  body: unknown;
}

function placeOf(endpoint: string): { host: string; port: number } {
  const { hostname, port } = new URL(`https://${endpoint}`);
  return { host: withoutBrackets(hostname), port: Number(port || 443) };
}

/** As `kubectl auth whoami` does. TLS starts on this machine even through a tunnel, so the key stays here. */
function askWhoAmI({ endpoint, ca, certificate: cert, privateKey: key }: ApiLogin, socket?: Duplex): Promise<Answer> {
  const { host, port } = placeOf(endpoint);
  const options = {
    method: "POST",
    headers: { "content-type": "application/json" },
    signal: AbortSignal.timeout(REQUEST_SECONDS * 1000),
    createConnection: () => connect({ host, port, socket, ca, cert, key, servername: isIP(host) ? undefined : host }),
  };
  return new Promise<Answer>((resolve, reject) => {
    request(`https://${endpoint}${REVIEWS}`, options, (response) =>
      text(response).then((said) => resolve({ status: response.statusCode, body: jsonIn(said) }), reject),
    )
      .on("error", (error) => reject(options.signal.aborted ? new Error(`no answer in ${REQUEST_SECONDS} s`) : error))
      .end(JSON.stringify({ apiVersion: "authentication.k8s.io/v1", kind: "SelfSubjectReview" }));
  }).finally(() => socket?.destroy());
}

/** Logs in at the endpoint, and checks who the API takes the login for. */
export async function verifyLogin(
  login: ApiLogin,
  { user, groups }: Identity,
  controlPlane: Pick<Connection, "name" | "tunnel">,
  progress: Progress,
): Promise<void> {
  const what = "the new login does not work, so no file was written";
  const { status, body } = await askWhoAmI(login).catch(async (direct: unknown) => {
    const { host, port } = placeOf(login.endpoint);
    const cause = `this machine cannot log in at ${login.endpoint} (${messageOf(direct)})`;
    try {
      const answer = await askWhoAmI(login, await controlPlane.tunnel(host, port));
      progress.warn(`Warning: ${cause}, so the login was tested through ${controlPlane.name}.`);
      return answer;
    } catch (error) {
      const said = error instanceof Failure ? error.summary : messageOf(error);
      const fix = `run this where the endpoint can be reached, or allow TCP forwarding in the sshd of ${controlPlane.name}`;
      throw new Failure(what, `${cause}, nor through ${controlPlane.name} (${said})`, fix);
    }
  });
  const found = valueAt(body, ["status", "userInfo"]) as { username?: string; groups?: string[] } | undefined;
  if (found?.username === user && groups.every((group) => found.groups?.includes(group))) return;
  throw new Failure(
    what,
    found?.username
      ? `the API takes it for ${oneLine(found.username)}, in ${oneLine(found.groups?.join(", ") ?? "no group")}`
      : `the API answers ${status}: ${oneLine(String(valueAt(body, ["message"]) ?? "with no message"))}`,
    "check that the clocks of the control planes agree, and that no load balancer terminates TLS",
  );
}
