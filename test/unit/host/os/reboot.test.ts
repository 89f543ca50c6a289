import { expect, test } from "vitest";
import { compareKernels, noticeReboot, rebootReasons } from "../../../../src/host/os/reboot";
import { awkwardText, fc } from "../../../support/property";

const surveyOf = (...said: string[]) => ({ section: () => said.join("\n") }) as never;
const withKernels = (running: string, ...more: string[]) =>
  rebootReasons(surveyOf(`running ${running}`, ...[running, ...more].map((each) => `kernel ${each}`)));

test.each([
  ["6.1.0-9-amd64", "6.1.0-18-amd64"],
  ["6.1.0-18-amd64", "6.12.38+bpo-amd64"],
  ["6.12.48+deb13-cloud-amd64", "6.12.48+deb13+1-cloud-amd64"],
  ["5.15.0-99-generic", "5.15.0-100-generic"],
  ["5.14.0-427.el9.x86_64", "5.14.0-427.13.1.el9_4.x86_64"],
  ["5.14.21-150500.55.7-default", "5.14.21-150500.55.65-default"],
])("%s needs a reboot once %s is installed, and not the other way round", (old, next) => {
  expect(withKernels(old, next)).toEqual([`kernel ${next} is installed, and ${old} runs`]);
  expect(withKernels(next, old)).toEqual([]);
});

test("a kernel of another flavour, or a rescue image, is no reason", () => {
  expect(withKernels("6.1.0-9-amd64", "6.1.0-18-rt-amd64")).toEqual([]);
  expect(withKernels("5.14.0-427.el9.x86_64", "0-rescue-9f3a", "5.14.0-503.el9.x86_64+debug")).toEqual([]);
});

test("kernels are ordered by their numbers", () => {
  const numbers = fc.tuple(fc.nat(12), fc.nat(12), fc.nat(120));
  const release = ([a, b, c]: number[]) => `${a}.${b}.0-${c}-generic`;
  const weight = ([a, b, c]: number[]) => a * 1e6 + b * 1e3 + c;
  fc.assert(
    fc.property(
      numbers,
      numbers,
      (a, b) => Math.sign(compareKernels(release(a), release(b))) === Math.sign(weight(a) - weight(b)),
    ),
  );
});

test("the notice has every reason, and the command", () => {
  const said = ["flag /run/reboot-required", "package dbus", "package dbus", "library libc.so.6"];
  expect(noticeReboot("w1", surveyOf(...said))).toMatchObject([
    {
      found:
        "needs a reboot: /run/reboot-required exists, for dbus; systemd or D-Bus still runs the replaced libc.so.6",
      fix: "run `airlock reboot w1`",
    },
  ]);
});

test("an empty or a garbled answer is no reason", () => {
  expect(noticeReboot("w1", surveyOf())).toEqual([]);
  fc.assert(fc.property(awkwardText, (text) => rebootReasons(surveyOf(`running ${text}`, text)).length === 0));
});
