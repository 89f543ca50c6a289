// Makes ConfigMaps at a steady rate, and prints the name of each that the API server has acknowledged.
const { readFileSync } = require("node:fs");
const { Agent, request } = require("node:https");
const { setTimeout: sleep } = require("node:timers/promises");
const { parse } = require("yaml");

const { clusters, users } = parse(readFileSync(process.env.KUBECONFIG, "utf8"));
const decoded = (text) => Buffer.from(text, "base64");
const agent = new Agent({
  keepAlive: true,
  ca: decoded(clusters[0].cluster["certificate-authority-data"]),
  cert: decoded(users[0].user["client-certificate-data"]),
  key: decoded(users[0].user["client-key-data"]),
});
const url = `${clusters[0].cluster.server}/api/v1/namespaces/default/configmaps`;

function write(name) {
  const body = JSON.stringify({ metadata: { name, labels: { load: "yes" } }, data: { text: "x".repeat(20_000) } });
  return new Promise((resolve) => {
    request(url, { method: "POST", agent, headers: { "content-type": "application/json" } }, (response) =>
      resolve(response.resume().statusCode === 201),
    )
      .on("error", () => resolve(false))
      .end(body);
  });
}

async function main() {
  for (let count = 0; ; count++) {
    const [isStored] = await Promise.all([write(`load-${count}`), sleep(40)]);
    if (isStored) console.log(`load-${count}`);
  }
}
main();
