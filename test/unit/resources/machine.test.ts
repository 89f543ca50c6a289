import { expect, test } from "vitest";
import { registry } from "../../../src/resources/mirror/registry";
import { registryImage } from "../../../src/resources/mirror/registry-image";
import { surveyOf } from "../../support/survey";

const at = (address: string) => ({ access: { host: { name: "mirror", address } } });

test.each([registry, registryImage])(
  "$type at another address that answers is replaced, so the old host is cleaned",
  ({ diff }) => {
    const [old, world] = [{ id: "a", inputs: at("192.0.2.5"), outputs: {} }, { survey: surveyOf({}) }];
    expect(diff(at("192.0.2.6"), old, world).replace).toBe(true);
    expect(diff(at("192.0.2.5"), old, world).replace).toBe(false);
  },
);
