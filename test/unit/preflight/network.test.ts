import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { stringify } from "yaml";
import { compareFirewall, noticeFirewall } from "../../../src/host/os/firewall";
import { confirmFirewall } from "../../../src/host/os/firewall-readback";
import { firewalls } from "../../../src/host/os/firewall-state";
import { podNetworksIn } from "../../../src/images/pod-networks";
import { checkPaths } from "../../../src/preflight/connections";
import { siteOf } from "../../../src/preflight/site";
import { refuseHosts } from "../../../src/resources/check-site";
import { parseCluster } from "../../../src/spec/checks/cluster";
import { airlock, clusterFile, scratchFolder, smallCluster } from "../../support/cluster-file";
import { checked, JOINED, only, problems, surveyOf, surveyText } from "../../support/survey";

const CALICO = [{ source: "quay.io/calico/node:v3", addon: "net", boot: true }];
const NONE = { network: { cni: "none" } };
const trusted = (...ranges: string[]) =>
  ranges.map((range) => `/etc/firewalld/zones/trusted.xml:<source address="${range}`).join("\n");
const BOTH = ["10.244.0.0/16", "10.96.0.0/12"];
const outcome = (...given: Parameters<typeof checked>) => {
  const result = checked(...given);
  result.problems = result.problems.filter(({ check }) => check !== "runtime");
  return refuseHosts(result).length > 0 ? "refused" : result.problems.length > 0 ? "warned of" : "passed";
};

test("a second pod network is refused for a new cluster, and warned of on one that runs", () => {
  expect([outcome({}, {}, CALICO), outcome({ files: JOINED }, {}, CALICO), outcome({}, NONE, CALICO)]).toEqual([
    "refused",
    "warned of",
    "passed",
  ]);
  expect(problems({ cni: "05-cilium.conflist\n87-podman.conflist" })).toEqual(
    only(/sets up Cilium beside Airlock's bridge; pods get that one/),
  );
});

test("Multus is no pod network, and Calico's operator is one", () => {
  const plan = [
    { source: "ghcr.io/k8snetworkplumbingwg/multus-cni:v4", addon: "multus", boot: true },
    { source: "quay.io/tigera/operator:v1", addon: "operator" },
    { source: "docker.io/library/nginx:1", addon: "web" },
  ];
  expect(podNetworksIn(plan)).toEqual({ addons: ["operator"], known: ["Calico"] });
  expect(podNetworksIn([...CALICO, { ...plan[0], addon: "net" }]).addons).toEqual(["net"]);
});

test("airlock plan refuses a pod network beside the bridge, unless it is said to be none", async () => {
  const folder = scratchFolder();
  const pod = {
    containers: [{ name: "a", image: "net.test/agent:1" }],
    volumes: [{ hostPath: { path: "/etc/cni/net.d" } }],
  };
  const object = {
    apiVersion: "apps/v1",
    kind: "DaemonSet",
    metadata: { name: "net" },
    spec: { template: { spec: pod } },
  };
  writeFileSync(join(folder, "net.yaml"), stringify(object));
  const plan = (changes: object, addon = {}) =>
    airlock(
      "plan",
      clusterFile(
        stringify({ ...smallCluster, addons: [{ name: "net", manifest: "net.yaml", ...addon }], ...changes }),
        folder,
      ),
    );
  expect(await plan({})).toMatchObject({ code: 1, stderr: expect.stringContaining("set network.cni: none") });
  expect([(await plan(NONE)).code, (await plan({}, { podNetwork: false })).code]).toEqual([0, 0]);
});

test("NetworkManager is named where Calico runs, and a route that a pod network has left is told from the site's", () => {
  expect(problems({ "network manager": "manages" }, NONE, CALICO)).toEqual(only(/NetworkManager would take over/));
  expect(problems({ "network manager": "manages" }, NONE)).toEqual([]);
  expect(problems({ routes: "10.244.1.0/24 via 10.244.1.0 dev flannel.1 onlink" })).toEqual(
    only(/an earlier pod network/),
  );
});

test.each([
  ["running\n10.96.0.0/12", trusted(...BOTH), /traffic of pods; .*--add-source=10.244.0.0\/16`/],
  [`running\n${BOTH.join(" ")}`, trusted("10.96.0.0/12"), /after a reboot; .*--add-source=10.244.0.0\/16`/],
  ["stopped", "", /after a reboot/],
  ["silent", trusted(...BOTH), /could not tell/],
])("firewalld that is %s, with %s at boot", (firewalld, atBoot, message) => {
  expect(problems({ firewalld, "firewalld at boot": atBoot })).toEqual(only(message));
});

test("a firewall that Airlock is to open stops nothing, and one that does not answer is only warned of", () => {
  const open = { firewall: { open: true } };
  expect([
    outcome({ firewalld: "running" }),
    outcome({ firewalld: "running" }, open),
    outcome({ ufw: "silent" }, open),
  ]).toEqual(["refused", "passed", "warned of"]);
});

test("a rule of ufw that the host has is neither added nor removed", () => {
  const ufw = [
    "ufw allow 10250/tcp",
    "ufw allow 80/tcp comment 'airlock-node'",
    "ufw allow 5000/tcp comment 'airlock-mirror'",
  ].join("\n");
  const repairs = (ports?: string[]) =>
    compareFirewall("w1", "node", ports && { ports, podRanges: [] }, surveyOf({ ufw })).map(
      ({ repair }) => repair?.run?.text,
    );
  const removal = "ufw delete allow 80/tcp > /dev/null";
  expect(repairs(["10250/tcp", "1-9/udp"])).toEqual(["ufw allow 1:9/udp comment airlock-node > /dev/null", removal]);
  expect(repairs()).toEqual([removal]);
});

test("a range that another zone has already is left out of Airlock's, which firewalld would otherwise refuse to load", () => {
  const survey = surveyOf({ firewalld: "stopped", "firewalld at boot": trusted("10.244.0.0/16") });
  const findings = compareFirewall("w1", "node", { ports: [], podRanges: ["10.244.0.0/16", "fd10::/56"] }, survey);
  const zone = findings.find(({ subject }) => subject.includes("/zones/"))?.repair?.write;
  expect(zone.text.match(/<source.*/g)).toEqual(['<source address="fd10::/56"/>']);
});

test("a firewall that has not taken its repair, or does not say, fails the run", async () => {
  const [closed, open] = ["Added user rules:", "ufw allow 10250/tcp comment 'airlock-node'"];
  const confirm = (ufw: string) => {
    const shell = { name: "w1", host: { address: "192.0.2.21" }, run: async () => surveyText({ ufw }) };
    const openings = { ports: ["10250/tcp"], podRanges: [] };
    return confirmFirewall(shell, "node", openings, surveyOf({ ufw: closed }), { applyPolicy: (all) => all });
  };
  await confirm(open);
  await expect(confirm(closed)).rejects.toThrow("ufw rule allow 10250/tcp is (missing)");
  await expect(confirm("silent")).rejects.toThrow("does not list its rules");
});

test("a range that only a rich rule names is in no zone yet", () => {
  const zones = ["<rule", '<source address="10.244.0.0/16', "</rule", '<source address="192.0.2.0/24'];
  const atBoot = zones.map((line) => `/etc/firewalld/zones/public.xml:${line}`).join("\n");
  expect(firewalls.of(surveyOf({ firewalld: "stopped", "firewalld at boot": atBoot })).firewalld.zonedAtBoot).toEqual([
    "192.0.2.0/24",
  ]);
});

test.each([
  ["deny", 1],
  ["reject log", 1],
  ["limit", 0],
  ["allow log-all", 0],
])("the host's own ufw rule to %s a port is never replaced", (action, warnings) => {
  const [survey, openings] = [surveyOf({ ufw: `ufw ${action} 10250/tcp` }), { ports: ["10250/tcp"], podRanges: [] }];
  expect(compareFirewall("w1", "node", openings, survey)).toEqual([]);
  expect(noticeFirewall("w1", openings, survey)).toHaveLength(warnings);
});

test("a blocked port is passed over while Airlock has yet to open the firewall, and is named once it has", async () => {
  const site = siteOf(parseCluster({ ...smallCluster, firewall: { open: true } }).value, () => [], []);
  const blocking = { attempt: async () => ({ stdout: "0 124 .\n1 124 .\n" }) };
  const causes = async (ufw: string) => {
    const seen = site.hosts.map((host) => ({ ...host, survey: surveyOf({ ufw }) }));
    return (await checkPaths(site, seen, () => blocking, true)).map(({ cause }) => cause).join("\n");
  };
  expect(await causes("ufw allow 22/tcp")).not.toContain(":10250");
  expect(await causes("ufw allow 10250/tcp comment 'airlock-node'")).toContain(":10250: a firewall is between");
});

describe("on a cluster that runs", () => {
  const listening = { ports: "LISTEN 0 1 *:10250 *:*\nLISTEN 0 1 *:6443 *:*" };
  const pathProblems = (said: string, facts: object, firewall?: object) => {
    const site = siteOf(parseCluster({ ...smallCluster, firewall }).value, () => [], []);
    const seen = site.hosts.map((host) => ({ ...host, survey: surveyOf({ files: JOINED, ...facts }) }));
    const shell = { attempt: async () => ({ stdout: [0, 1, 2, 3].map((index) => `${index} ${said} .\n`).join("") }) };
    return checkPaths(site, seen, () => shell, true);
  };

  test("a refused connection is a firewall's only where a program listens", async () => {
    expect(await pathProblems("1 Connection refused", {})).toEqual([]);
    const found = await pathProblems("1 Connection refused", listening);
    expect(new Set(found.map(({ cause }) => /:(\d+): .*seems to reject/.exec(cause)?.[1]))).toEqual(
      new Set(["10250", "6443"]),
    );
    expect(found.every(({ isUncertain }) => isUncertain)).toBe(true);
  });

  test("the first control plane's kubelet is tried from another node", async () => {
    const place = `${smallCluster.controlPlanes[0].address}:10250`;
    expect((await pathProblems("124", {})).filter(({ cause }) => cause.includes(place))).toMatchObject([
      { isUncertain: true },
    ]);
  });

  test("the fix for a blocked port is not to open what Airlock has opened", async () => {
    const fixOf = async (firewall?: object) =>
      (await pathProblems("124", {}, firewall)).find(({ check }) => check === "firewall").fix;
    expect(await fixOf()).toContain("ufw allow 10250/tcp");
    expect(await fixOf({ open: true })).toContain("a rule of yours that takes precedence");
  });
});
