import { expect, test } from "vitest";
import { compareFile } from "../../../../src/drift/files";
import { keepalivedTraits, noticeKeepalived } from "../../../../src/host/os/virtual-address";
import {
  ADDRESS_CONFIG,
  ADDRESS_UNIT,
  RUNNING_CONFIG,
  renderVirtualAddress,
} from "../../../../src/render/virtual-address";
import { surveyOf } from "../../../support/survey";

const configFor = (traits = {}, routerId?: number) =>
  renderVirtualAddress("192.0.2.11", { address: "192.0.2.10", routerId }, traits).files[0];
const [PLAIN, CORRECTED] = [configFor().text, configFor({ hasLinkedBin: true }).text];
const said = (version: string, ...paths: string[]) => [...paths, `Keepalived v${version} (03/30,2025)`].join("\n");

function outcome(config: string | undefined, keepalived = "", routerId?: number) {
  const survey = surveyOf({ "linked bin": "yes", keepalived, files: config ? { [ADDRESS_CONFIG]: config } : {} });
  const wanted = configFor(keepalivedTraits(survey), routerId);
  return {
    shell: /script "(\S+)/.exec(wanted.text)[1],
    restarts: compareFile("cp1", wanted, survey).some(({ repair }) => repair.restart?.includes(ADDRESS_UNIT)),
    warns: noticeKeepalived("cp1", survey).length > 0,
  };
}

test("a new control plane gets a check that every keepalived runs", () => {
  expect(outcome(undefined).shell).toBe("/usr/bin/sh");
  expect(PLAIN).toContain('script "/bin/sh ');
});

test("a config stays as it is where it works, or where keepalived's version could not be learned", () => {
  const untouched = { restarts: false, warns: false };
  expect(outcome(PLAIN, said("2.2.7", ADDRESS_CONFIG, RUNNING_CONFIG))).toEqual({ shell: "/bin/sh", ...untouched });
  expect(outcome(PLAIN, ADDRESS_CONFIG)).toEqual({ shell: "/bin/sh", ...untouched });
  expect(outcome(CORRECTED)).toEqual({ shell: "/usr/bin/sh", ...untouched });
});

test("one whose check is dropped is corrected with no restart, and is warned of until keepalived has read it", () => {
  const corrected = { shell: "/usr/bin/sh", restarts: false, warns: true };
  expect(outcome(PLAIN, said("2.3.3", ADDRESS_CONFIG, RUNNING_CONFIG))).toEqual(corrected);
  expect(outcome(CORRECTED, said("2.3.3", RUNNING_CONFIG))).toEqual(corrected);
});

test("an edit of the spec still restarts keepalived", () => {
  expect(outcome(PLAIN, said("2.3.3", ADDRESS_CONFIG, RUNNING_CONFIG), 77).restarts).toBe(true);
});
