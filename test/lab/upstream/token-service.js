// A token service as Distribution expects one. Its settings come as JSON in TOKEN_SERVICE, and it prints its address.
const { randomUUID, sign, X509Certificate } = require("node:crypto");

const { host, signer, tls, users, seconds } = JSON.parse(process.env.TOKEN_SERVICE);
/** Distribution takes a token for this long after it has expired. */
const LEEWAY = 60;
const encode = (value) => Buffer.from(JSON.stringify(value)).toString("base64url");

function issue(name, scopes) {
  const access = scopes.map((scope) => {
    const [type, path, asked] = scope.split(":");
    return { type, name: path, actions: asked.split(",").filter((action) => users[name].may.includes(action)) };
  });
  const now = Math.ceil(Date.now() / 1000);
  const claims = {
    iss: "lab",
    aud: "lab",
    sub: name,
    jti: randomUUID(),
    nbf: 0,
    iat: now,
    exp: now + seconds - LEEWAY,
    access,
  };
  const x5c = [new X509Certificate(signer.certificate).raw.toString("base64")];
  const text = `${encode({ typ: "JWT", alg: "ES256", x5c })}.${encode(claims)}`;
  const signature = sign("sha256", Buffer.from(text), { key: signer.privateKey, dsaEncoding: "ieee-p1363" });
  return `${text}.${signature.toString("base64url")}`;
}

function answer(request, response) {
  const [name, ...password] = Buffer.from(request.headers.authorization?.slice(6) ?? "", "base64")
    .toString()
    .split(":");
  if (request.method !== "GET") return response.writeHead(404).end();
  if (users[name]?.password !== password.join(":")) return response.writeHead(401).end();
  const scopes = new URL(request.url, "http://lab").searchParams.getAll("scope").flatMap((each) => each.split(" "));
  response.end(JSON.stringify({ token: issue(name, scopes) }));
}

const server = require(tls ? "node:https" : "node:http").createServer(
  { cert: tls?.certificate, key: tls?.privateKey },
  answer,
);
server.listen(0, host, () => console.log(`${tls ? "https" : "http"}://${host}:${server.address().port}/token`));
