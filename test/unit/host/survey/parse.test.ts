import { expect, test } from "vitest";
import { parseSurvey } from "../../../../src/host/survey/parse";

test("a survey reads an owner whose name has a space", () => {
  const output = ["text /a", "644 bob:domain users 2", "texts", btoa("hi"), ""].join("\0");
  expect(parseSurvey(output)?.files.get("/a")).toMatchObject({ mode: "644", owner: "bob:domain users", text: "hi" });
});
