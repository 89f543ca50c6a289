// Runs on the lab's operator side, where the hosts can be reached. It reads a request as JSON and prints the outcome.
const { readFileSync } = require("node:fs");
const { runStep } = require("../../dist/host/steps");
const { Script } = require("../../dist/base/shell");
const { Connection } = require("../../dist/ssh/connection");

const { host, scripts, detached, input, logins = 1, inTurn } = JSON.parse(readFileSync(0, "utf8"));
const connections = Array.from({ length: logins }, () => new Connection(host));
const progress = { status() {}, signal: new AbortController().signal };
const run = (script, index) =>
  detached
    ? runStep(connections[0], "a step", new Script(script), progress)
    : connections[index % logins].run("run", new Script(script), { input });

/** Goes on after a failure, and gives its message in place of the output. */
async function oneByOne() {
  const results = [];
  for (const [index, script] of scripts.entries())
    results.push(await run(script, index).catch(({ message }) => message));
  return results;
}

(inTurn ? oneByOne() : Promise.all(scripts.map(run)))
  .then(
    (results) => ({ results }),
    (error) => ({ error: error.message }),
  )
  .then((outcome) => process.stdout.write(JSON.stringify(outcome), () => process.exit()));
