import dns from "node:dns";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { buffer, text } from "node:stream/consumers";
import { hashSync } from "bcryptjs";
import { expect, onTestFinished, test, vi } from "vitest";
import manifest from "../../package.json";
import { answerChallenge } from "../../src/oci/registry/challenge";
import { Registry } from "../../src/oci/registry/client";
import { Http } from "../../src/oci/registry/http";
import { pruneImage } from "../../src/oci/registry/prune";
import { pushImages } from "../../src/oci/registry/push";
import { digestOf } from "../lab/upstream/archive";
import { scratchFolder } from "../support/cluster-file";
import { images } from "../support/images";
import { before, registry, serve } from "../support/servers";
import { publishTo } from "../support/site";

const login = { username: "ops", password: "pä:ss word" };
const basic = `Basic ${Buffer.from("ops:pä:ss word").toString("base64")}`;
const blob = digestOf(Buffer.from("layer"));
const app = (url: string, options: object = { login }) => new Registry(url, options).repository("team/app");

async function registryWithLogin(): Promise<string> {
  const path = join(scratchFolder(), "htpasswd");
  writeFileSync(path, `ops:${hashSync(login.password, 4)}\n`);
  return registry({ config: { auth: { htpasswd: { realm: "test", path } } } });
}

test("a basic login pushes and pulls, and a refused login is never taken for a missing image", async () => {
  const url = await registryWithLogin();
  const digest = await images.index("app", ["amd64", "arm64"]);
  expect(await app(url).digestOf("1")).toBeUndefined();
  await publishTo(url, "team/app", "1", digest, { login });
  expect(await app(url).digestOf("1")).toBe(digest);
  const { layer } = await images.single("app", "arm64");
  expect(digestOf(await buffer(await app(url).open(layer)))).toBe(layer);
  for (const options of [{}, { login: { ...login, password: "wrong" } }]) {
    await expect(app(url, options).digestOf("1")).rejects.toThrow(/401[\s\S]*check the credentials/);
  }
});

test("a token login trades the password for a token, and again when that expires", async () => {
  const asked: string[] = [];
  let valid = "first";
  const realm = await serve((request, response) => {
    asked.push(`${decodeURIComponent(request.url ?? "")} ${request.headers.authorization}`);
    response.end(JSON.stringify({ token: valid }));
  });
  const challenge = `Bearer realm="${realm}/token",service="test",scope="repository:team/app:pull,push"`;
  const repository = app(
    await serve((request, response) => {
      if (request.headers.authorization !== `Bearer ${valid}`)
        response.writeHead(401, { "www-authenticate": challenge });
      response.end();
    }),
  );
  expect([await repository.hasBlob(blob), await repository.hasBlob(blob)]).toEqual([true, true]);
  expect(asked).toEqual([`/token?service=test&scope=repository:team/app:pull,push ${basic}`]);
  valid = "second";
  expect(await repository.hasBlob(blob)).toBe(true);
  expect(asked).toHaveLength(2);
});

test("a web page in place of a token is named as the cause", async () => {
  const realm = await serve((_request, response) => response.end("<html>Sign in</html>"));
  const url = await serve((_request, response) =>
    response.writeHead(401, { "www-authenticate": `Bearer realm="${realm}/token"` }).end(),
  );
  await expect(app(url).hasBlob(blob)).rejects.toThrow(`${realm}/token gave no token`);
});

/** A registry that wants the login, and then sends the client to its storage. */
function redirectingTo(storage: string): Promise<string> {
  return serve((request, response) => {
    if (request.headers.authorization === basic) response.writeHead(307, { location: `${storage}/blob` }).end();
    else response.writeHead(401, { "www-authenticate": "Basic" }).end();
  });
}

test("the login does not follow a redirect to another origin", async () => {
  const seen: unknown[] = [];
  const storage = await serve((request, response) => {
    seen.push(request.headers.authorization);
    response.end("layer");
  });
  expect(await text(await app(await redirectingTo(storage)).open(blob))).toBe("layer");
  expect(seen).toEqual([undefined]);
});

test("another origin does not get the login by asking for it after a redirect", async () => {
  const seen: unknown[] = [];
  const storage = await serve((request, response) => {
    seen.push(request.headers.authorization);
    response.writeHead(401, { "www-authenticate": `Bearer realm="http://${request.headers.host}/token"` }).end();
  });
  await expect(app(await redirectingTo(storage)).open(blob)).rejects.toThrow(`GET ${storage}/blob was refused`);
  expect(seen).toEqual([undefined]);
});

test("bytes that do not match their digest are refused", async () => {
  const repository = app(await serve((_request, response) => response.end("other")));
  await expect(repository.open(blob).then(text)).rejects.toThrow("sent wrong content");
  await expect(repository.manifest(blob)).rejects.toThrow("sent wrong content");
});

test("no login goes to a plain-HTTP token address that a TLS registry names", async () => {
  let asked = false;
  const realm = await serve((_request, response) => {
    asked = true;
    response.end();
  });
  const answer = answerChallenge(new Http({}), "https://registry.test", `Bearer realm="${realm}/token"`, "", login);
  await expect(answer).rejects.toThrow(/asks for credentials over plain HTTP[\s\S]*external URL/);
  expect(asked).toBe(false);
});

test("behind Harbor's logins each byte is sent once", async () => {
  const front = await before(await registry());
  const realm = await serve(({ url = "" }, reply) =>
    reply.end(JSON.stringify({ token: url.includes("push") ? "push" : "pull" })),
  );
  const refusedUploads: string[] = [];
  // Harbor names its token service only to a request that has no login, and its nginx turns a refused upload into a 502.
  front.fault = ({ method = "", url = "", headers: { authorization } }, reply) => {
    const reads = /GET|HEAD/.test(method);
    if ([basic, "Bearer push", ...(reads ? ["Bearer pull"] : [])].includes(authorization ?? "")) return false;
    if (method === "PUT") return refusedUploads.push(url) && reply.writeHead(502).end();
    const bearer = `Bearer realm="${realm}",scope="repository:team/app:${reads ? "pull" : "pull,push"}"`;
    return reply.writeHead(401, { "www-authenticate": authorization ? 'Basic realm="harbor"' : bearer }).end();
  };
  await publishTo(front.url, "team/app", "1", await images.index("app", ["amd64", "arm64"]), { login });
  expect(refusedUploads).toEqual([]);
  expect(front.seen.filter((each) => /^PUT .*blobs/.test(each))).toHaveLength(4);
});

test("every request says which release of Airlock it comes from", async () => {
  const agents: unknown[] = [];
  await app(await serve(({ headers }, reply) => agents.push(headers["user-agent"]) && reply.end())).hasBlob(blob);
  expect(agents).toEqual([`airlock/${manifest.version}`]);
});

test("a look-up that fails once, and then takes as long as a lost packet costs, fails nothing", async () => {
  const { port } = new URL(await serve((_request, reply) => reply.end()));
  const lookup = vi.spyOn(dns, "lookup");
  onTestFinished(() => lookup.mockRestore());
  lookup.mockImplementation(((_name, _options, done) =>
    setTimeout(done, 5500, null, [{ address: "127.0.0.1", family: 4 }])) as never);
  lookup.mockImplementationOnce(((_name, _options, done) =>
    setImmediate(done, Object.assign(new Error("again"), { code: "EAI_AGAIN" }))) as never);
  expect(await app(`http://registry.test:${port}`).hasBlob(blob)).toBe(true);
  expect(lookup).toHaveBeenCalledTimes(2);
});

test("a registry that refuses a media type, as zot does Docker's, has its setting named", async () => {
  const front = await before(await registry());
  front.fault = ({ method, url }, reply) =>
    method === "PUT" && url?.includes("/manifests/") && reply.writeHead(415).end();
  await expect(publishTo(front.url, "team/app", "1", (await images.single("app")).digest)).rejects.toThrow("docker2s2");
});

test("an image that is named by its digest alone gets a tag, so that no registry collects it, and pruning takes both", async () => {
  const client = new Registry(await registry(), {});
  const [repository, digest] = [client.repository("team/app"), await images.index("app", ["amd64", "arm64"])];
  await pushImages(images, [{ repository, digest }]);
  expect(await Promise.all((await repository.tags()).map((tag) => repository.digestOf(tag)))).toEqual([digest]);
  expect(await pruneImage(client, { path: "team/app", digests: [digest] }, [])).toBe(true);
  expect([await repository.tags(), await repository.digestOf(digest)]).toEqual([[], undefined]);
});
