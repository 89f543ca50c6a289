// Runs on the lab's operator side. It reads a host and the name of a scene as JSON, plays the scene and prints the outcome.
const { createHash, randomBytes } = require("node:crypto");
const { once } = require("node:events");
const { readFileSync } = require("node:fs");
const { sh } = require("../../dist/base/shell");
const { Connection } = require("../../dist/ssh/connection");
const { uploadInLanes } = require("../../dist/ssh/upload");

const { host, scene } = JSON.parse(readFileSync(0, "utf8"));
const connection = new Connection(host);
const messageOf = ({ message }) => message;
const many = (length, make) => Promise.all(Array.from({ length }, (_, index) => make(index)));
const hold = async (script = sh`cat`) => (await connection.converse(script)).on("error", () => {});

async function echoed(stream) {
  stream.write("ping");
  await once(stream, "readable");
  return String(stream.read());
}

async function upload() {
  const pieces = await many(24, () => randomBytes(2 ** 20));
  async function* bytes() {
    yield* pieces;
  }
  await uploadInLanes(connection, "send", "/tmp/lanes", bytes());
  const sum = await connection.run("sum", sh`sha256sum /tmp/lanes; rm /tmp/lanes`);
  return sum.startsWith(createHash("sha256").update(Buffer.concat(pieces)).digest("hex"));
}

const scenes = {
  async busy() {
    const streams = await many(2, () => hold());
    const [isWhole, counted] = await Promise.all([
      upload(),
      many(20, (index) => connection.run("count", sh`sleep 0.1; printf ${index}`)),
    ]);
    return { isWhole, counted: counted.map(Number), echoes: await Promise.all(streams.map(echoed)) };
  },
  async closedEarly() {
    await hold();
    const commands = many(30, () => connection.run("wait", sh`sleep 1`).catch(messageOf));
    await connection.close();
    return [...new Set(await commands)];
  },
  async unreadStreams() {
    for (let count = 0; count < 20; count++) {
      const stream = await hold(sh`head -c 1000000 /dev/zero; cat`);
      await once(stream, "readable");
      stream.destroy();
    }
    return connection.run("look", sh`id -un`, { seconds: 10 });
  },
  async noFurtherLogin() {
    const keys = `/etc/ssh/authorized_keys/${host.ssh.user}`;
    const stream = await hold(sh`mv ${keys} ${keys}.away; head -c 4; read -r _; mv ${keys}.away ${keys}`);
    await echoed(stream);
    const refused = await connection.run("look", sh`id -un`, { seconds: 3 }).catch(messageOf);
    const later = connection.run("look", sh`id -un`);
    stream.write("\n");
    return { refused, later: await later };
  },
  async stoppedSshd() {
    const server = await connection.run("look", sh`echo $PPID`);
    await connection.another().run("stop", sh`kill -STOP ${server.trim()}`);
    const unanswered = await connection.run("look", sh`id -un`, { seconds: 2 }).catch(messageOf);
    const later = await connection.run("go on", sh`kill -CONT ${server.trim()}; id -un`);
    return { unanswered, later };
  },
  impatient: () => connection.run("look", sh`id -un`, { seconds: 3 }),
};

// The process ends by itself only if `close` has closed every login.
setTimeout(() => {
  console.error("it hangs");
  process.exit(1);
}, 60_000).unref();
scenes[scene]()
  .catch(messageOf)
  .then((outcome) => process.stdout.write(JSON.stringify(outcome)))
  .then(() => connection.close());
