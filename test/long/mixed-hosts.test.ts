import { cpSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { afterAll, beforeAll, expect, test } from "vitest";
import { dockerArchive } from "../../src/host/runtime/image-load";
import { freeAddress } from "../lab/hosts/network";
import { Lab, type Spec } from "../lab/lab";
import { checkPods } from "../lab/pods";
import { condaPrograms } from "../lab/sources/conda";
import { debianPackages } from "../lab/upstream/runtimes";
import { eventually } from "../lab/wait";
import { images } from "../support/images";
import {
  airlock,
  airlockSucceeds,
  DESTROY,
  editSpec,
  expectClean,
  on,
  preview,
  pulumi,
  readNote,
  succeeds,
  UP,
  up,
  writeNote,
} from "../support/stack";

// A site whose hosts differ, with its state in S3. cp1 has ufw and systemd-resolved, the mirror has firewalld, and w1 has
// firewalld and says that it is of the RHEL family. Kubernetes 1.34.0 has an image of etcd that cannot restore.
// The tests run in order, on one cluster.

const NODES = ["cp1", "w1"];
const LOGIN = { AWS_ACCESS_KEY_ID: "operator", AWS_SECRET_ACCESS_KEY: "only-in-the-lab" };
const S3 = {
  ...LOGIN,
  PULUMI_BACKEND_URL: "s3://state?endpoint=http://127.0.0.1:8333&s3ForcePathStyle=true&region=site",
};
let lab: Lab;
let spec: Spec;
const edit = (change: (spec: Spec) => unknown) => editSpec(lab, change, spec);

async function buildRpm(name: string, version: string, requires = "") {
  const text = `Name: ${name}\nVersion: ${version}\nRelease: 1\nSummary: Test\nLicense: MIT\nBuildArch: noarch\n${requires && `Requires: ${requires}`}
%description\nTest\n%install\nmkdir -p %{buildroot}/opt\necho ${version} > %{buildroot}/opt/${name}\n%files\n/opt/${name}\n`;
  const file = `${name}-${version}-1.noarch.rpm`;
  await lab.ssh("w1", "cat > test.spec; rpmbuild -bb test.spec", { input: text });
  writeFileSync(join(lab.folder, file), await on(lab, "w1", `base64 rpmbuild/RPMS/noarch/${file}`), "base64");
  return file;
}

beforeAll(async () => {
  lab = await Lab.start({ name: "variety", hosts: ["mirror", ...NODES], kubernetesVersion: "1.34.0" });
  await lab.install("cp1", await debianPackages("ufw", "systemd-resolved"));
  await on(lab, "cp1", "systemctl start systemd-resolved; ufw allow 22/tcp; ufw --force enable");
  for (const host of ["mirror", "w1"]) {
    await lab.install(host, await debianPackages("firewalld", "rpm"));
    await on(
      lab,
      host,
      "sed -i 's/^IPv6_rpfilter=.*/IPv6_rpfilter=no/' /etc/firewalld/firewalld.conf; systemctl restart dbus firewalld; firewall-cmd --state",
    );
  }
  await on(lab, "w1", `printf 'ID=rocky\\nID_LIKE="rhel fedora"\\nVERSION_ID=9.6\\n' > /usr/lib/os-release`);
  const packages = [await buildRpm("agent", "2", "base"), await buildRpm("base", "1")];
  spec = {
    ...lab.spec(),
    carry: { packages },
    virtualAddress: freeAddress,
    firewall: { open: true, ports: ["30000-30010/tcp"] },
  };
  spec.runtime.cniPlugins = ["macvlan", "static"];
  lab.writeSpec(spec);
  await lab.bundle();
  // The operator's own port, which is nobody else's.
  await on(lab, "w1", "firewall-cmd --permanent --add-port 9100/tcp; firewall-cmd --reload");
});
afterAll(() => lab?.down());

test("the cluster comes up behind ufw and firewalld, on nodes that differ in their resolver", async () => {
  await up(lab);
  expect(await checkPods(lab, { nodes: NODES })).toHaveLength(6);
  const resolvers = await Promise.all(
    NODES.map((host) => on(lab, host, "grep resolvConf /var/lib/kubelet/config.yaml || true")),
  );
  expect(resolvers).toEqual(["resolvConf: /run/systemd/resolve/resolv.conf", expect.not.stringContaining("systemd")]);
  const { podIP } = JSON.parse(
    await lab.must(["kubectl", "get", "pod/web-w1", "-n", "lab-check", "-o", "json"]),
  ).status;
  expect(await on(lab, "cp1", `curl -sm 5 http://${podIP}:8080`)).toBe("w1");
  await expectClean(lab);
});

test("what the cluster does not need stays closed", async () => {
  for (const [host, port] of [
    ["cp1", 10256],
    ["w1", 10256],
  ] as const) {
    await on(lab, host, `curl -sm 5 http://127.0.0.1:${port}/healthz`);
    expect((await lab.run(["curl", "-sm", "3", `http://${lab.address(host)}:${port}/healthz`])).code).not.toBe(0);
  }
});

test("the real rpm has installed the bundle's packages in their order, and more CNI plugins are there", async () => {
  expect(await on(lab, "w1", "cat /opt/agent /opt/base; ls /opt/cni/bin | xargs")).toBe(
    "2\n1\nbridge host-local loopback macvlan portmap static",
  );
});

test("a rule that is deleted is drift, and a port that leaves the spec is closed", async () => {
  await on(lab, "cp1", "ufw delete allow 2380/tcp");
  await on(lab, "mirror", "firewall-cmd --policy airlock-mirror --remove-port 5001/tcp");
  await on(lab, "w1", "firewall-cmd --policy airlock-node --add-rich-rule 'rule port port=10250 protocol=tcp reject'");
  expect(Object.keys((await preview(lab)).drift).sort()).toEqual([
    "cp1: ufw rule allow 2380/tcp",
    "mirror: /etc/firewalld/policies/airlock-mirror.xml, as running",
    "w1: /etc/firewalld/policies/airlock-node.xml, as running",
  ]);
  expect((await airlock(lab, ["doctor"])).output).toMatch(/cannot reach w1 at \S+:10250: .*seems to reject/);
  edit(() => Object.assign(spec.firewall, { ports: [] }));
  // As that of a pod's host port, which no program would write again.
  await on(lab, "w1", "iptables -t nat -N CNI-DN-test; iptables -t nat -A CNI-DN-test -j RETURN");
  await up(lab);
  await on(lab, "w1", "iptables -t nat -C CNI-DN-test -j RETURN");
  const rules = (await on(lab, "cp1", "ufw status")) + (await on(lab, "w1", "firewall-cmd --list-all-policies"));
  expect([rules.includes("2380/tcp"), rules.includes("30010")]).toEqual([true, false]);
  await expectClean(lab);
});

test("a backup that the image of etcd cannot restore says so, and the restore stops before any reset until it can", async () => {
  await writeNote(lab, "in the backup");
  expect(await airlockSucceeds(lab, ["backup", "--out", "first.tgz"])).toMatch(
    /NOT verified.*cannot restore it.*3.6.5-0/,
  );
  await writeNote(lab, "after the backup");
  const restore = ["restore", "--from", "first.tgz", "--yes"];
  expect(await airlock(lab, restore)).toEqual({
    code: 1,
    output: expect.stringMatching(/nothing was changed[\s\S]*no etcdutl[\s\S]*3.6.5-0/),
  });
  expect(await readNote(lab)).toBe("after the backup");

  await lab.atVersions({ etcd: "3.6.5-0" }, {});
  edit(() => Object.assign(spec.images.overrides, { etcd: { tag: "3.6.5-0" } }));
  await lab.bundle();
  await airlockSucceeds(lab, restore);
  expect(await readNote(lab)).toBe("in the backup");
});

test("a restore stops before any reset if a package that pulumi up must install is damaged", async () => {
  await writeNote(lab, "after the restore");
  const file = await buildRpm("late", "1");
  edit(() => spec.carry.packages.push(file));
  await lab.bundle();
  const blob = `blob=${spec.bundle}/blobs/sha256/$(sha256sum < ${file} | cut -c -64)`;
  await lab.must(["sh", "-ec", `${blob}; rm $blob; echo > $blob`]);
  expect(await airlock(lab, ["restore", "--from", "first.tgz", "--yes"])).toEqual({
    code: 1,
    output: expect.stringMatching(/^variety\.bundle is damaged\n.*does not match its digest/),
  });
  expect(await readNote(lab)).toBe("after the restore");
  edit(() => spec.carry.packages.pop());
  await lab.bundle();
});

test("containerd, in which Docker 29 stores its images, keeps the manifest of the archive that Docker is sent", async () => {
  const { digest } = await images.single("app");
  const image = {
    target: "site.test/app:1",
    digest,
    id: (await images.manifest(digest)).document.config.digest,
    indexes: [],
  };
  const loaded = async (withLayout: boolean) => {
    const input = await buffer((await dockerArchive(images, image, withLayout))[0]);
    return (
      await lab.ssh(
        "w1",
        `ctr -n test${withLayout} images import --no-unpack - && ctr -n test${withLayout} images list`,
        { input },
      )
    ).stdout;
  };
  expect(await loaded(true)).toMatch(new RegExp(`site.test/app:1 .*${digest}`));
  expect(await loaded(false)).toMatch(new RegExp(`site.test/app:1 (?!.*${digest})`));
});

test("two operators share the state in S3: each sees the other's change, and of two runs at once one is refused", async () => {
  const folder = join(lab.home, "s3");
  mkdirSync(folder);
  const weed = join(await condaPrograms("seaweedfs", "4.18"), "weed");
  const flags = [
    "-ip=127.0.0.1",
    "-ip.bind=127.0.0.1",
    `-dir=${folder}`,
    "-s3",
    "-master.volumeSizeLimitMB=16",
    "-volume.max=20",
    "-volume.minFreeSpace=0",
  ];
  lab.spawn([weed, "server", ...flags], { env: LOGIN, stdio: "ignore", cwd: folder });
  const signed = ["--aws-sigv4", "aws:amz:site:s3", "--user", Object.values(LOGIN).join(":")];
  await eventually("the bucket", 120, () =>
    lab.must(["curl", "-fsS", ...signed, "-X", "PUT", "http://127.0.0.1:8333/state"]),
  );
  await succeeds(lab, ["stack", "export", "--file", "state.json"]);
  await succeeds(lab, ["stack", "init", "dev"], S3);
  await succeeds(lab, ["stack", "import", "--file", "state.json"], S3);

  edit(() => Object.assign(spec.workers[0], { labels: { shift: "night" } }));
  cpSync(lab.folder, join(lab.home, "second-stack"), { recursive: true, verbatimSymlinks: true });
  const second = { ...S3, PULUMI_HOME: join(lab.home, "second-home") };
  const theirs = ["--stack=dev", "--cwd=../second-stack"];
  const running = pulumi(lab, UP, S3);
  await eventually("the stack's lock", 60, async () =>
    expect(await lab.must(["curl", "-fsS", ...signed, "http://127.0.0.1:8333/state?prefix=.pulumi%2Flocks"])).toContain(
      ".json",
    ),
  );
  expect((await pulumi(lab, [...UP, ...theirs], second)).output).toContain("the stack is currently locked");
  expect((await running).code).toBe(0);
  await succeeds(lab, ["preview", "--expect-no-changes", ...theirs], second);
  await airlockSucceeds(lab, ["drift", ...theirs], second);
});

test("destroy closes what Airlock has opened, and nothing else", async () => {
  await succeeds(lab, DESTROY, S3);
  expect(await on(lab, "cp1", "ufw show added | tail -n +2")).toBe("ufw allow 22/tcp");
  for (const host of ["mirror", "w1"])
    expect(await on(lab, host, "firewall-cmd --get-policies; firewall-cmd --get-zones")).not.toContain("airlock");
  expect(await on(lab, "w1", "firewall-cmd --list-ports")).toBe("9100/tcp");
});
