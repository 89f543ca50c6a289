import { expect, test } from "vitest";
import { volumeFault } from "../../../src/preflight/volumes";

test.each([
  [{ readOnly: true }, "missing", "/a does not exist"],
  [{ readOnly: false }, "missing", undefined],
  [{ pathType: "DirectoryOrCreate" }, "orphan", undefined],
  [{ pathType: "FileOrCreate" }, "orphan", "/a does not exist"],
  [{ pathType: "File" }, "folder", "/a is not a file"],
  [{ pathType: "DirectoryOrCreate" }, "file", "/a is not a folder"],
  [{ pathType: "Socket" }, "socket", undefined],
])("a volume %j that is found %s", (volume, found, fault) => {
  expect(volumeFault({ hostPath: "/a", ...volume }, found)).toBe(fault);
});
