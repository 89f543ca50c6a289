// Usage: send-program.js HOST_AS_JSON LAYOUT DIGEST [URL]
// Runs on the lab's operator side, and brings one blob to a host as a node's program. The host tries the URL first.
const { stageBinaries } = require("../../dist/host/binaries/staging");
const { Layout } = require("../../dist/oci/layout");
const { Connection } = require("../../dist/ssh/connection");

const [host, layout, digest, url] = process.argv.slice(2);
const connection = new Connection(JSON.parse(host));
const supply = { bundle: () => Layout.open(layout), relay: url && (async () => ({ url })) };
const progress = { status() {}, info: console.log, signal: new AbortController().signal };

stageBinaries(connection, "runtime", [{ path: "file", digest }], supply, progress)
  .catch((error) => {
    console.error(error.message);
    process.exitCode = 1;
  })
  .finally(() => connection.close());
