import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, beforeEach, describe, expect, test } from "vitest";
import { blobName } from "../../src/oci/layout";
import { atDistance } from "../lab/hosts/distance";
import { Lab } from "../lab/lab";
import { addBlob, MIB, noise, sending } from "../support/blobs";
import { on, timesLogged } from "../support/stack";

// How a program gets to a node.

const STORE = "/var/lib/airlock/store/runtime";
let lab: Lab;
let digest: string;

const send = (...url: string[]) => lab.run([...sending(lab, "w1", digest).argv, ...url]);
const stored = () => on(lab, "w1", `cd ${STORE}; find . -type f -exec sha256sum {} +`);
const whole = () => `${digest.slice(7)}  ./${digest.slice(7)}`;
const logins = () => timesLogged(lab, "w1", "sshd", /^Accepted .* for ops /);

beforeAll(async () => {
  lab = await Lab.start({ name: "staging", hosts: ["w1"] });
  ({ digest } = await addBlob(lab.folder, "", noise(20 * MIB + 13)));
});
beforeEach(() => on(lab, "w1", `rm -rf ${STORE}`).then(() => {}));
afterAll(() => lab?.down());

describe.each([
  { link: "near", milliseconds: 0, count: 1 },
  { link: "far", milliseconds: 80, count: 3 },
])("over a $link link", ({ milliseconds, count }) => {
  const over = <T>(work: () => Promise<T>) => (milliseconds ? atDistance(lab, milliseconds, work) : work());

  test(`it arrives whole, by ${count} of sshd's logins`, async () => {
    const before = await logins();
    expect(await over(send)).toMatchObject({ code: 0, stderr: "" });
    expect([await stored(), (await logins()) - before]).toEqual([whole(), count]);
  });

  test("a damaged bundle is named as the cause, and nothing stays on the host", async () => {
    const file = join(lab.folder, blobName(digest));
    const good = readFileSync(file);
    writeFileSync(file, Buffer.from(good).fill(0, 9 * MIB, 9 * MIB + 8));
    const { stderr } = await over(send).finally(() => writeFileSync(file, good));
    expect(stderr).toContain(`the content of ${digest} does not match its digest`);
    expect(await stored()).toBe("");
  });

  test("a full disk is named as the cause, and nothing stays on the host", async () => {
    await on(lab, "w1", `mkdir -p ${STORE}; mount -t tmpfs -o size=5m tmpfs ${STORE}`);
    const { stderr } = await over(send);
    const left = await stored();
    await on(lab, "w1", `umount ${STORE}`);
    expect([stderr, left]).toEqual([expect.stringContaining("free some disk space on w1"), ""]);
  });
});

test("a link that is slow as well as long gets no second login", async () => {
  const before = await logins();
  const result = await atDistance(lab, 80, send, { megabits: 6 });
  expect(result).toMatchObject({ code: 0, stderr: "" });
  expect([await stored(), (await logins()) - before]).toEqual([whole(), 1]);
});

test("a far host that allows one channel and no second login gets it all the same", async () => {
  const firstOnly =
    "INPUT -p tcp --syn -s 10.77.0.2 -m connlimit --connlimit-above 1 -j REJECT --reject-with tcp-reset";
  await on(
    lab,
    "w1",
    `echo MaxSessions 1 > /etc/ssh/sshd_config.d/a.conf; systemctl restart ssh; iptables -A ${firstOnly}`,
  );
  const before = await logins();
  expect(await atDistance(lab, 80, send)).toMatchObject({ code: 0, stderr: "" });
  expect([await stored(), (await logins()) - before]).toEqual([whole(), 1]);
});

test("a host whose OpenSSL does not work hashes with coreutils", async () => {
  await on(lab, "w1", "ln -s /bin/false /usr/local/bin/openssl");
  expect(await send()).toMatchObject({ code: 0, stderr: "" });
  expect(await stored()).toBe(whole());
});

test("where a mirror does not answer or sends other bytes, it says so and goes over SSH", async () => {
  const url = "http://10.77.0.1:8000/program";
  expect((await send(url)).stdout).toMatch(/w1: sending binaries over SSH.*curl: \(7\) Failed to connect/);
  expect(await stored()).toBe(whole());

  const script =
    'require("http").createServer((_, reply) => reply.end("other")).listen(8000, "10.77.0.1", console.log)';
  const server = lab.spawn(["node", "-e", script]);
  await once(server.stdout, "data");
  await on(lab, "w1", `rm ${STORE}/*`);
  expect((await send(url).finally(() => server.kill())).stdout).toContain("the copy on the host is incomplete");
  expect(await stored()).toBe(whole());
});
