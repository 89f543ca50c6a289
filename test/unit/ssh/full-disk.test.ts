import { expect, test } from "vitest";
import { sh } from "../../../src/base/shell";
import { Connection } from "../../../src/ssh/connection";
import type { Result } from "../../../src/ssh/shell";

const ROOMY = "ext4 1000000 9000000 65536 60000 /";
const MOUNTS = "/dev/a / ext4 rw 0 0\n/dev/b /var ext4 rw 0 0\n/dev/c /media/site\\040kit ext4 ro 0 0";
const ALWAYS_FULL = ["squashfs 5000 0 10 0 /snap/core", "ext4 5000 0 100 50 /media/site kit"];

/** What `run` says when its script prints `stderr`, and `df` then gives these rows. With none, the host is lost. */
async function failureOf(stderr: string, rows?: string[]) {
  let attempts = 0;
  class Scripted extends Connection {
    override async attempt(): Promise<Result> {
      if (++attempts === 1) return { code: 1, stdout: "", stderr };
      if (!rows) throw new Error("the connection was lost");
      return { code: 0, stdout: `${rows.join("\n")}\n\n${MOUNTS}\n\n`, stderr: "" };
    }
  }
  const connection = new Scripted({ name: "w1", address: "127.0.0.1", ssh: {} } as never);
  const message = await connection.run("write its files", sh`:`).catch((error: Error) => error.message);
  return { message, attempts };
}

test("a write that fails on a full disk names the host, the file system and the fix", async () => {
  const rows = [ROOMY, "ext4 2000000 0 65536 60000 /var", ...ALWAYS_FULL];
  expect((await failureOf("sh: 6: printf: printf: I/O error\n", rows)).message).toBe(
    `w1: cannot write its files
  cause: the file system at /var is full (0 KiB free)
         sh: 6: printf: printf: I/O error
  fix:   free some disk space on w1, in /var, then run pulumi up again`,
  );
});

test("a disk with space and no inodes is told apart", async () => {
  const { message } = await failureOf("mkdir: No space left on device", [ROOMY, "ext4 10 2000000 65536 0 /var"]);
  expect(message).toMatch(/\/var is out of inodes \(0 of 65536 free\)[\s\S]*du --inodes -x \/var/);
});

test("no disk is blamed while all that can be written have room, and other failures ask the host nothing", async () => {
  expect((await failureOf("sh: 6: printf: I/O error", [ROOMY, ...ALWAYS_FULL])).message).toContain("correct that");
  expect(await failureOf("cat: /a: No such file or directory", [])).toMatchObject({ attempts: 1 });
});

test("a host that cannot be asked leaves the first failure standing", async () => {
  expect((await failureOf("tee: /var/a: No space left on device")).message).toMatch(
    /tee: \/var\/a: No space left on device\s+fix: +free some disk space on w1/,
  );
});
