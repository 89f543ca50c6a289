import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { Lab, type Spec } from "../lab/lab";
import { checkPods } from "../lab/pods";
import { debianPrograms } from "../lab/sources/debian";
import { eventually } from "../lab/wait";
import { images } from "../support/images";
import { HOSTS, NODES } from "../support/main-job";
import {
  askAsReviewer,
  createReviewerKey,
  expectSameFindings,
  reviewByBaseline,
  reviewByPreview,
  writeBaseline,
} from "../support/review";
import {
  diskState,
  editSpec,
  expectClean,
  expectReady,
  fails,
  kubectl,
  on,
  preview,
  startOf,
  succeeds,
  up,
} from "../support/stack";
import { BATCHES, nameOf, kubectl as onHost } from "./drift-cases";

// The tests run in order, each from where the last one ended.

let lab: Lab;
let spec: Spec;
const edit = (change: (spec: Spec) => unknown) => editSpec(lab, change, spec);
const CONFIG = "/etc/containerd/config.toml";
const UNITS = [
  ...NODES.flatMap((host) => [`${host} containerd`, `${host} kubelet`]),
  ...["pull", "push"].map((name) => `mirror airlock-registry-${name}`),
];

const drift = (...flags: string[]) => reviewByPreview(lab, ...flags);

/** The id of each container that runs. */
async function containers(): Promise<Record<string, string>> {
  const { items } = await kubectl(lab, "get", "pods", "--all-namespaces");
  return Object.fromEntries(
    items.map(({ metadata, spec, status }) => [
      `${metadata.name}@${spec.nodeName}`,
      status.containerStatuses?.[0].containerID,
    ]),
  );
}

const starts = () => Promise.all(UNITS.map((unit) => startOf(lab, ...(unit.split(" ") as [string, string]))));
const settled = () => eventually("a clean preview", 90, () => expectClean(lab));

beforeAll(async () => {
  lab = await Lab.start({ name: "drift", hosts: HOSTS });
  const reviewerKey = await createReviewerKey(lab);
  spec = editSpec(lab, (edited) => Object.assign(edited, { drift: { reviewerKey } }));
  edit(() => Object.assign(spec.workers[0], { labels: { line: "paint" } }));
  await lab.bundle();
  await up(lab);
  await checkPods(lab);
  await writeBaseline(lab);
});
afterAll(() => lab?.down());

test.each(BATCHES)(
  "changes $name are named alike by a preview and from a baseline, and are repaired, and nothing else is restarted",
  async ({ cases, restarts, units, maybe = [] }) => {
    const pods = Object.entries(await containers()).filter(([name]) => !restarts?.test(name));
    for (const [host, script] of cases) await on(lab, host, script);
    const before = await starts();
    const disks = () => Promise.all(HOSTS.map((host) => diskState(lab, host)));
    const untouched = restarts ? undefined : await disks();
    const places = Object.keys((await preview(lab)).drift);
    expect(
      cases.filter(([, , place]) => !places.some((each) => place.test(each))),
      places.join("\n"),
    ).toEqual([]);
    await expectSameFindings(lab);
    if (untouched) expect(await disks()).toEqual(untouched);

    await up(lab);
    expect((await preview(lab)).drift).toEqual({});
    await expectReady(lab, NODES);
    const after = await starts();
    expect(UNITS.filter((unit, index) => after[index] !== before[index] && !maybe.includes(unit)).sort()).toEqual(
      units,
    );
    expect(await containers()).toMatchObject(Object.fromEntries(pods));
  },
);

test("the repair of admin.conf has given the stack a new kubeconfig, which makes the baseline old", async () => {
  expect((await reviewByBaseline(lab)).lines).toContain("warning drift: the baseline");
  await writeBaseline(lab);
});

test("the repairs kept other people's settings, and a copy of what they overwrote", async () => {
  await checkPods(lab);
  expect(await on(lab, "w2", "containerd config dump")).toMatch(
    /max_concurrent_downloads = 9[\s\S]*sandbox_image = "10.77/,
  );
  const others = "/etc/sysctl.d/hardening.conf /etc/systemd/system/kubelet.service.d/site.conf";
  expect(await on(lab, "w1", `grep -hv '^[#[]' ${others}`)).toBe("net.ipv4.tcp_syncookies=1\nNice=1");
  await on(
    lab,
    "w1",
    "cd /var/lib/airlock/replaced; cmp /bin/true */usr/local/bin/kubelet; grep -q disabled_plugins */etc/containerd/config.toml",
  );
  const { spec: proxy } = await kubectl(lab, "get", "-n", "kube-system", "ds/kube-proxy");
  expect(proxy.template.spec.containers[0].resources.limits.memory).toBe("1Gi");
  await on(lab, "cp1", "grep -q 'ttl 31' /var/lib/airlock/replaced/*/kube-system.json");
});

test("an edit of a manifest that never became a pod is undone", async () => {
  const manifest = "/etc/kubernetes/manifests/kube-scheduler.yaml";
  await on(lab, "cp1", `systemctl stop kubelet; sed -i 's/--leader-elect=true/--leader-elect=false/' ${manifest}`);
  expect(await up(lab)).toMatch(/kube-scheduler.yaml .*--leader-elect/);
  await settled();
});

test("a comment, a reordering, another spelling and a setting of someone else's are no drift", async () => {
  await on(
    lab,
    "w1",
    `sed -i '1a oom_score = 5 # looked at on Tuesday' ${CONFIG}; sed -i 's/$/\\r/' ${CONFIG} /etc/containerd/certs.d/*/airlock.crt`,
  );
  await on(lab, "w1", "f=/etc/sysctl.d/99-zz-airlock.conf; tac $f | tr -d ' ' | tr . / > /tmp/f; cat /tmp/f > $f");
  await on(
    lab,
    "w1",
    "sed -i 's/^RestartSec=5/RestartSec=5s\\nEnvironment=A=b/; s/^Delegate=yes/Delegate=true/' /etc/systemd/system/containerd.service",
  );
  await on(
    lab,
    "cp1",
    `${onHost} get cm coredns -o yaml | sed 's/ttl 30/ttl  30 # as agreed/' | ${onHost} replace -f -`,
  );
  await settled();
  expect(await expectSameFindings(lab)).toMatchObject({ code: 0, report: { result: "clean", findings: [] } });
});

test("a pod that runs a wrong copy is restarted in place, even where the name on its node is right again", async () => {
  const imageId = async () =>
    (await kubectl(lab, "get", "-n", "lab-check", "pod/web-w1")).status.containerStatuses[0].imageID.split("@")[1];
  const [right, { "web-w1@w1": id = "", ...others }] = [await imageId(), await containers()];
  const busybox = join(await debianPrograms(), "bin/busybox");
  const other = await images.of(
    [{ "bin/sh": { copy: busybox }, "bin/httpd": { link: "sh" }, tmp: { folderMode: 0o777 } }],
    { Env: ["PATH=/bin"] },
  );
  await images.save(join(lab.folder, "other.tar"), other.digest);
  await lab.ssh("w1", "ctr -n k8s.io images import --index-name other.test/busybox:1 -", {
    input: readFileSync(join(lab.folder, "other.tar")),
  });
  const name = `docker.io/library/${lab.busybox}`;
  const tag = "ctr -n k8s.io images tag --force";
  await on(
    lab,
    "w1",
    `${tag} ${name} kept.test/a:1; ${tag} other.test/busybox:1 ${name}; ctr -n k8s.io tasks kill -s 9 ${id.replace(/.*\//, "")}`,
  );
  await eventually("the pod to run the other image", 60, async () => expect(await imageId()).not.toBe(right));
  const wrong = await imageId();
  await on(lab, "w1", `${tag} kept.test/a:1 ${name}; ctr -n k8s.io images rm kept.test/a:1`);
  expect(await succeeds(lab, ["preview"])).toMatch(
    /w1: pod lab-check\/web-w1 web\s+found: +sha256:.*\s+.*\s+disturbs: pod restart/,
  );
  await expectSameFindings(lab);
  await up(lab);
  expect(await imageId()).not.toBe(wrong);
  expect(await containers()).toMatchObject(others);
  await expectClean(lab);
});

test("a repair above the ceiling is deferred while others go on, and a change above it is refused", async () => {
  const manifest = "/etc/kubernetes/manifests/kube-controller-manager.yaml";
  await on(lab, "cp1", `sed -i 's/- --leader-elect=true/&\\n    - --v=2/' ${manifest}; chmod 666 /etc/cni/net.d/*`);
  await lab.must(["kubectl", "delete", "node", "w2"]);
  edit(() => Object.assign(spec.drift, { maxDisruption: "none" }));
  const said = await up(lab);
  expect(said).toMatch(/deferred until drift.maxDisruption allows api-server-restart:\s+cp1: \S+ .*--v\]/);
  expect(said).toMatch(/deferred until .*\s+w2: its Node/);
  expect(await on(lab, "cp1", `grep -c -e --v=2 ${manifest}; stat -c %a /etc/cni/net.d/*`)).toBe("1\n644");
  await succeeds(lab, ["preview", "--expect-no-changes"]);
  await writeBaseline(lab);
  expect((await expectSameFindings(lab)).code).toBe(2);

  for (const [change, cause] of [
    [(other) => Object.assign(other.kubelet, { maxPods: 99 }), /kubelet restart/],
    [(other) => other.workers.shift(), /w1: its Node disturbs: drain/],
  ] as const) {
    editSpec(lab, change, structuredClone(spec));
    expect(await fails(lab, ["preview"])).toMatch(
      new RegExp(`needs more than drift.maxDisruption allows\\s+cause: .*${cause.source}`),
    );
  }
});

test("an accepted finding stays through repairs and changes of its file, and drift is told from a change", async () => {
  const kubelet = "/var/lib/kubelet/config.yaml";
  const accept = [
    { node: "cp1", subject: "*controller-manager.yaml *[--v]", found: 2, reason: "chasing a fault" },
    { node: "w*", subject: `${kubelet} podPidsLimit` },
  ];
  await on(lab, "w1", `echo 'podPidsLimit: 500' >> ${kubelet}; sed -i 's/^healthzPort.*/healthzPort: 1/' ${kubelet}`);
  edit(() =>
    Object.assign(spec, {
      drift: { ...spec.drift, maxDisruption: "drain", accept },
      kubelet: { ...spec.kubelet, maxPods: 99 },
    }),
  );
  const shown = await succeeds(lab, ["preview", "--diff"]);
  expect(shown).toMatch(/Drift, which pulumi up repairs:\s+w1: \S+ healthzPort/);
  expect(shown).toMatch(/\+ kubelet.maxPods: 99 [\s\S]*w1, w2: kubelet restart/);
  expect(shown).toMatch(/healthzPort"?: "1 => 10248"/);
  await up(lab);
  expect(await on(lab, "w1", `grep -E '^(healthzPort|maxPods|podPidsLimit)' ${kubelet} | sort`)).toBe(
    "healthzPort: 10248\nmaxPods: 99\npodPidsLimit: 500",
  );
  await expectReady(lab, NODES);
  await settled();
  await writeBaseline(lab);
  const { code, lines } = await expectSameFindings(lab);
  expect([code, lines]).toEqual([
    0,
    [expect.stringMatching(/^accepted cp1: .*--v/), `accepted w1: ${kubelet} podPidsLimit`],
  ]);
});

test("what Airlock cannot repair is reported with its remedy, and makes no update", async () => {
  await lab.must(["kubectl", "cordon", "w2"]);
  const foreigner = { apiVersion: "v1", kind: "Node", metadata: { name: "stranger" }, spec: { unschedulable: true } };
  await lab.must(["kubectl", "create", "-f", "-"], { input: JSON.stringify(foreigner) });
  await on(lab, "w1", `ctr -n k8s.io images tag ${nameOf("pause:")} docker.io/team/by-hand:1`);
  await lab.must(["kubectl", "run", "by-hand", "--image=team/by-hand:1"]);
  expect(await succeeds(lab, ["preview", "--expect-no-changes"])).toMatch(/cordoned\s+.*\s+fix: .*kubectl uncordon w2/);
  await expectSameFindings(lab);
  const { code, lines } = await drift("--fail-on=warning");
  expect([code, lines.filter((line) => line.startsWith("warning"))]).toEqual([
    2,
    [
      "warning drift: Node stranger",
      "warning w2: its Node's scheduling",
      "warning drift: workload image docker.io/team/by-hand:1",
    ],
  ]);
});

test("the reviewer's login runs the survey and nothing else, and shared findings are grouped", async () => {
  const key = ["--key", "reviewer"];
  for (const host of NODES) await on(lab, host, `sed -i 's|/pause:[0-9.]*|/pause:<b>\`0\`\\\\u001b[2J|' ${CONFIG}`);
  editSpec(
    lab,
    (other) => Object.assign(other, { bundle: "left-behind", ssh: { ...other.ssh, privateKeyFile: "absent" } }),
    structuredClone(spec),
  );
  const { code, lines } = await drift(...key);
  expect([code, lines[0]]).toEqual([2, expect.stringMatching(/^drift cp1,w1,w2: .*sandbox/)]);
  for (const format of ["text", "markdown", "html"]) {
    const { stdout } = await lab.run(["airlock", "drift", ...key, "--format", format]);
    expect(stdout).toContain(format === "html" ? "pause:&#60;b&#62;`0`" : "pause:<b>`0`");
    expect(stdout).not.toContain("\x1b");
  }
  expect((await askAsReviewer(lab, "w1", "touch /tmp/reached")).stdout).toContain("machine-id");
  await on(lab, "w1", "test ! -e /tmp/reached");
  edit(() => delete spec.drift.reviewerKey);
  await up(lab);
  expect((await askAsReviewer(lab, "w1", "survey")).stderr).toContain("Permission denied");
});

test("a host that is off is unknown while the others are reviewed, and with live checks off none is looked at", async () => {
  edit(() => Object.assign(spec.ssh, { connectTimeout: 3 }));
  await lab.powerOff("w2");
  await on(lab, "w1", `chmod 666 ${CONFIG}`);
  const { code, report, lines } = await drift();
  expect([code, report.result]).toEqual([1, "unknown"]);
  expect(lines.slice(0, 2)).toEqual(["unknown w2: cannot reach 10.77.0.22 on port 22", `drift w1: ${CONFIG} mode`]);
  expect(new Set(Object.values(report.rows.find(({ name }) => name === "w2")?.checks ?? {}))).toEqual(
    new Set(["unknown"]),
  );
  await succeeds(lab, ["refresh", "--yes"]);
  expect(await fails(lab, ["preview", "--expect-no-changes"])).toContain(`w1: ${CONFIG} mode`);

  edit(() => Object.assign(spec.drift, { live: false }));
  const said = await succeeds(lab, ["preview", "--expect-no-changes"]);
  expect([said.match(/warning: .*/g)?.at(-1), said.includes("Not checked")]).toEqual([
    expect.stringContaining("Live checks are off"),
    false,
  ]);
  await lab.must(["pulumi", "stack", "init", "empty"]);
  expect((await drift()).code).toBe(1);
});
