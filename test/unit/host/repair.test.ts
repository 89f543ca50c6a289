import { describe, expect, test } from "vitest";
import { compareFile } from "../../../src/drift/files";
import { compareSwap } from "../../../src/host/os/swap";
import { filesToWrite } from "../../../src/host/repair";
import { refuseUnreadable } from "../../../src/host/runtime/existing";
import { dockerFiles } from "../../../src/runtime/docker/config";
import { surveyOf } from "../../fakes/host";
import { fc } from "../../support/property";

describe("a host's own file", () => {
  const DAEMON = "/etc/docker/daemon.json";

  test("keeps its settings behind a byte order mark, and is not replaced if it does not parse", () => {
    const [file] = dockerFiles({ sandboxImage: "pause:1", settings: {} });
    const survey = surveyOf({ [DAEMON]: '\ufeff{ "data-root": "/srv" }\r\n' });
    expect(JSON.parse(filesToWrite(compareFile("w1", file, survey))[0].text)).toMatchObject({
      "data-root": "/srv",
      "live-restore": true,
    });
    expect(refuseUnreadable("w1", "docker", survey)).toEqual([]);
    expect(refuseUnreadable("w1", "docker", surveyOf({ [DAEMON]: '{ "data-root": "/srv", }' }))[0].reason).toContain(
      "not valid JSON",
    );
  });

  test("keeps every byte of the lines that are not turned off", () => {
    const line = fc
      .uint8Array({ maxLength: 20 })
      .map((bytes) => Buffer.from([35, ...bytes.filter((byte) => byte !== 10), 10]));
    const property = fc.property(line, line, (first, last) => {
      const fstab = (swap: string) => Buffer.concat([first, Buffer.from(`${swap}/dev/sda2 none swap sw 0 0\n`), last]);
      const [{ text, encoding }] = filesToWrite(compareSwap("w1", surveyOf({ "/etc/fstab": fstab("") })));
      expect(Buffer.from(text, encoding)).toEqual(fstab("# Turned off by Airlock: "));
    });
    fc.assert(property);
  });
});
