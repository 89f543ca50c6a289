import { parse } from "protobufjs";
import { expect, test } from "vitest";
import { listeningPorts } from "../../../../src/host/checks/network";
import { parseSurvey } from "../../../../src/host/survey/parse";
import { containerdImages } from "../../../../src/runtime/containerd/images";
import { fc } from "../../../support/property";

const Reply = parse(`syntax = "proto3";
message Target { string mediaType = 1; string digest = 2; int64 size = 3; }
message Time { int64 seconds = 1; }
message Image { string name = 1; map<string, string> labels = 2; Target target = 3; Time created = 7; }
message Reply { repeated Image images = 1; }`).root.lookupType("Reply");

const PIN = "io.cri-containerd.pinned";
const anyImages = fc.uniqueArray(
  fc.record({
    name: fc.stringMatching(/^[a-z][a-z0-9./:@-]{0,200}$/),
    digest: fc.stringMatching(/^sha256:[0-9a-f]{64}$/),
    pin: fc.constantFrom(undefined, "pinned", "pinned-not"),
  }),
  { selector: ({ name }) => name },
);

function replyOf(images) {
  const listed = images.map(({ name, digest, pin }) => ({
    ...{ name, labels: { other: "x", ...(pin && { [PIN]: pin }) }, created: { seconds: 1 } },
    target: { mediaType: "any", digest, size: 5000 },
  }));
  const message = Reply.encode({ images: listed }).finish();
  const frame = Buffer.alloc(5);
  frame.writeUInt32BE(message.length, 1);
  return Buffer.concat([frame, message]);
}

const listedIn = (text: string) => containerdImages.parse(text).images;
const fromApi = (reply: Buffer) => listedIn(`api\n${reply.toString("base64").replace(/.{76}/g, "$&\n")}`);

test("containerd's API and ctr give the same images and pins", () => {
  fc.assert(
    fc.property(anyImages, (images) => {
      const wanted = new Map(images.map(({ name, digest, pin }) => [name, { digest, pinned: pin === "pinned" }]));
      const rows = images.map(
        ({ name, digest, pin }) => `${name}  any ${digest} 4.9 KiB linux/amd64 other=x${pin ? `,${PIN}=${pin}` : ""} `,
      );
      expect(fromApi(replyOf(images))).toEqual(wanted);
      expect(listedIn(["REF TYPE DIGEST SIZE PLATFORMS LABELS", ...rows].join("\n"))).toEqual(wanted);
    }),
  );
});

test("a reply that is cut short is no list, and never a shorter one", () => {
  fc.assert(
    fc.property(anyImages, fc.nat(), (images, cut) => {
      const reply = replyOf(images);
      expect(fromApi(reply.subarray(0, cut % reply.length))).toBeUndefined();
    }),
  );
});

test.each([
  ["ss", "LISTEN 0      4096   127.0.0.53%lo:53 0.0.0.0:*\nLISTEN 0      128         [::]:6443       [::]:*"],
  ["/proc", "   0: 3500007F:0035 00000000:0000 0A 0\n   1: 00000000000000000000000000000000:192B 00:0000 0A 0"],
])("the ports that are listened on are read from %s", (_source, text) => {
  expect(listeningPorts.of(parseSurvey(`ports\0${text}`))).toEqual([53, 6443]);
});
