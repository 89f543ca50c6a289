import { expect, test } from "vitest";
import { bytewise } from "../../../../src/files/found";
import { parseSurvey } from "../../../../src/host/survey/parse";
import { fc } from "../../../support/property";

test("a survey reads an owner whose name has a space", () => {
  const output = ["text /a", "644 bob:domain users 2", "texts", btoa("hi"), ""].join("\0");
  expect(parseSurvey(output)?.files.get("/a")).toMatchObject({ mode: "644", owner: "bob:domain users", text: "hi" });
});

test("a survey gives back every byte of a file, whether or not it is UTF-8", () => {
  fc.assert(
    fc.property(fc.oneof(fc.uint8Array(), fc.string({ unit: "binary" })), (content) => {
      const bytes = Buffer.from(content);
      const output = ["text /file", `644 root:root ${bytes.length}`, "texts", bytes.toString("base64")].join("\0");
      expect(bytewise(parseSurvey(output)?.files.get("/file") ?? { text: "none" })).toBe(bytes.toString("latin1"));
    }),
  );
});
