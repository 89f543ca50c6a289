import { expect, test } from "vitest";
import { UNKNOWN } from "../../../../src/base";
import { parseCluster } from "../../../../src/spec/checks/cluster";
import { settingWarnings } from "../../../../src/spec/checks/warnings";
import { smallCluster } from "../../../support/cluster-file";
import { fc, placesIn, replaced, table } from "../../../support/property";

const worker = (kubelet: object) => [{ name: "w1", address: "192.0.2.21", kubelet }];

function warningsOf(changes: object) {
  const { value, problems } = parseCluster({ ...smallCluster, ...changes });
  expect(problems).toEqual([]);
  return settingWarnings(value);
}

const SOUND = {
  kubelet: { maxPods: 5, resolvConf: null, featureGates: { Any: true }, logging: { flushFrequency: 5 } },
  kubeProxy: { conntrack: { maxPerCore: 0 } },
  apiServer: { audit: { policy: { kind: "Policy", rules: [{ level: "None", resources: [{ group: "" }] }] } } },
  workers: worker({ evictionHard: { "memory.available": "1Gi" } }),
};

test("known fields give no warning, nor does any part that a preview lacks", () => {
  expect(warningsOf(SOUND)).toEqual([]);
  for (const place of placesIn(SOUND)) expect(settingWarnings(replaced(SOUND, place, UNKNOWN) as object)).toEqual([]);
});

test("an unknown field is named with its place and a near miss, and is not refused", () => {
  expect(
    warningsOf({
      kubelet: { maxpods: 5, quantumMode: true, constructor: 1 },
      kubeProxy: { conntrack: { maxPerCor: 0 } },
      apiServer: { audit: { policy: { rules: [{ level: "None" }, { levle: "None" }] } } },
      workers: worker({ authentication: { anonymus: {} } }),
    }),
  ).toEqual([
    'kubelet.maxpods: unknown field of the kubelet; did you mean "maxPods"?',
    "kubelet.quantumMode: unknown field of the kubelet; it is passed on as it is",
    "kubelet.constructor: unknown field of the kubelet; it is passed on as it is",
    'kubeProxy.conntrack.maxPerCor: unknown field of kube-proxy; did you mean "maxPerCore"?',
    'apiServer.audit.policy.rules[1].levle: unknown field of the audit policy; did you mean "level"?',
    'workers[0].kubelet.authentication.anonymus: unknown field of the kubelet; did you mean "anonymous"?',
  ]);
});

test("a value of the wrong type is named, and never quoted", () => {
  expect(warningsOf({ kubelet: { maxPods: "hush", clusterDNS: "hush", syncFrequency: 5, "port:hush": null } })).toEqual(
    [
      "kubelet.maxPods: the kubelet expects a whole number",
      "kubelet.clusterDNS: the kubelet expects a list",
      "kubelet.syncFrequency: the kubelet expects a duration such as 30s",
      "kubelet.port: needs a colon and a space before its value",
    ],
  );
});

test("whatever stands anywhere, each warning is one line that starts with a place", () => {
  fc.assert(
    fc.property(fc.constantFrom(...placesIn(SOUND).slice(1)), fc.oneof(table, fc.jsonValue()), (place, junk) => {
      for (const text of settingWarnings(replaced(SOUND, place, junk) as object))
        expect(text).toMatch(/^(kubelet|kubeProxy|apiServer|workers)[^\n]*$/);
    }),
  );
});
