import { expect, test } from "vitest";
import { Failure, onFailure } from "../../../src/base/failure";

const failure = new Failure("w1: cannot log in", "the key is refused", "add the key");

test("a failure shows its place, cause and fix, and its summary is one line with no fix", () => {
  expect(failure.message).toBe("w1: cannot log in\n  cause: the key is refused\n  fix:   add the key");
  expect(failure.summary).toBe("w1: cannot log in: the key is refused");
  expect(new Failure("w1 is busy").summary).toBe("w1 is busy");
});

test("a handler for failures lets any other error through", async () => {
  const handle = onFailure(({ what }) => what);
  expect(await Promise.reject(failure).catch(handle)).toBe("w1: cannot log in");
  await expect(Promise.reject(new TypeError("a bug")).catch(handle)).rejects.toThrow("a bug");
});
