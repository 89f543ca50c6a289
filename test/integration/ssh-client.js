// Runs on the lab's operator side, where the hosts can be reached. It reads a request as JSON and prints the outcome.
const { readFileSync } = require("node:fs");
const { runStep } = require("../../dist/node/steps");
const { Script } = require("../../dist/render/shell");
const { Connection } = require("../../dist/ssh/connection");

const { host, scripts, detached, input, logins = 1 } = JSON.parse(readFileSync(0, "utf8"));
const connections = Array.from({ length: logins }, () => new Connection(host));
const progress = { status() {}, signal: new AbortController().signal };
const run = (script, index) =>
  detached
    ? runStep(connections[0], "a step", new Script(script), progress)
    : connections[index % logins].run("run", new Script(script), { input });

Promise.all(scripts.map(run))
  .then(
    (results) => ({ results }),
    (error) => ({ error: error.message }),
  )
  .then((outcome) => process.stdout.write(JSON.stringify(outcome), () => process.exit()));
