import { copyFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { containersOn, refuseStoppedContainers } from "../../src/cli/backup/restore-mirror";
import { parseState } from "../../src/cli/stack-state";
import { Lab, type Spec } from "../lab/lab";
import { installDockerStandIn } from "../lab/operator/plugins";
import { debianPrograms, debianVersions } from "../lab/sources/debian";
import { librariesOf } from "../lab/upstream/images";
import { publish } from "../lab/upstream/publish";
import { debianPackages, gentleRunc } from "../lab/upstream/runtimes";
import { lockedBusybox, pathOf } from "../support/damage";
import { registry } from "../support/servers";
import { DESTROY, expectClean, on, preview, succeeds, up } from "../support/stack";

// The real Pulumi and the real dockerd, with a stand-in for the Docker plugin between them.

const GENTLE = "/usr/local/sbin/gentle-runc";
const PROGRAM = "/usr/bin/docker-registry";
let lab: Lab;
let spec: Spec;

const outputs = async () => JSON.parse(await lab.must(["pulumi", "stack", "output", "--json", "--show-secrets"]));

async function build(text: string) {
  const script = `cd $(mktemp -d); echo ${text} > text; printf 'FROM scratch\\nCOPY text /' > Dockerfile; docker build -q .`;
  const id = await on(lab, "mirror", script);
  spec.images.fromDocker = [{ image: "site.example/app:1", id, host: { address: lab.address("mirror") } }];
  lab.writeSpec(spec);
  return id;
}

beforeAll(async () => {
  lab = await Lab.start({ name: "docker", hosts: ["mirror"] });
  await installDockerStandIn(lab.home);
  const daemon = {
    "oom-score-adjust": 0,
    "default-runtime": "gentle",
    runtimes: { gentle: { path: GENTLE } },
    "data-root": "/var/lib/moved",
  };
  await lab.ssh("mirror", `cat > ${GENTLE}; chmod 755 ${GENTLE}`, { input: gentleRunc("/usr/sbin/runc") });
  await lab.ssh("mirror", "mkdir /etc/docker; cat > /etc/docker/daemon.json", { input: JSON.stringify(daemon) });
  await lab.install("mirror", await debianPackages("docker.io"));
  await on(lab, "mirror", "usermod -aG docker ops; systemctl start docker");
  copyFileSync(join(__dirname, "docker-program.js"), join(lab.folder, "stack.js"));
});
afterAll(() => lab?.down());

test("the mirror runs in containers from the bundle, and an image that Docker built flows to it at each build", async () => {
  const [upstream, debian] = [await registry(), await debianPrograms()];
  const layers = [{ ...(await librariesOf(debian, [PROGRAM])), "bin/registry": { copy: join(debian, PROGRAM) } }];
  await publish(upstream, {
    repository: "registry",
    tag: "3",
    format: "docker",
    multiPlatform: true,
    layers,
    config: {},
  });
  spec = { ...lab.spec(), controlPlanes: [{ name: "unused", address: lab.address("mirror") }] };
  spec.upstream = { ...spec.upstream, registries: { ...spec.upstream?.registries, "site.example": upstream } };
  Object.assign(spec.mirror, { version: debianVersions.registry, container: { image: "site.example/registry:3" } });
  const first = await build("first");
  await lab.bundle();
  await succeeds(lab, ["up", "--yes"]);
  await expectClean(lab);

  const { app, access } = await outputs();
  const { host } = new URL(access.url);
  expect(app).toBe(`${host}/site.example/app:1-${first.slice(7, 19)}`);
  await lab.ssh("mirror", `mkdir -p /etc/docker/certs.d/${host}; cat > /etc/docker/certs.d/${host}/ca.crt`, {
    input: access.ca,
  });
  expect((await lab.ssh("mirror", `docker pull ${app}`)).stderr).toContain("no basic auth credentials");
  await lab.ssh("mirror", `docker login -u ${access.pull.username} --password-stdin ${host}`, {
    input: access.pull.password,
  });
  const pulled = (name: string) =>
    on(lab, "mirror", `docker pull -q ${name} > /dev/null; docker image inspect -f '{{.Id}}' ${name}`);
  expect(await pulled(app)).toBe(first);
  expect(
    await on(lab, "mirror", `docker run --rm --network=none ${host}/docker.io/library/${lab.busybox} echo runs`),
  ).toBe("runs");

  const second = await build("second");
  spec.mirror.caGeneration = 2;
  lab.writeSpec(spec);
  await up(lab);
  expect([await pulled((await outputs()).app), await pulled(app)]).toEqual([second, first]);

  // The registry keeps a file that exists, so only a repair in the volume brings these back.
  const volume = await on(lab, "mirror", "docker volume inspect -f '{{.Mountpoint}}' airlock-registry");
  const data = (digest: string) => `${volume}/${pathOf(digest)}`;
  const { config } = lockedBusybox(lab).platforms[0];
  await on(lab, "mirror", `truncate -s 10 ${data(second)} ${data(config)}`);
  expect(Object.values((await preview(lab)).drift)).toEqual(Array(2).fill(expect.stringContaining("has 10 bytes")));
  await up(lab);
  await expectClean(lab);
  for (const digest of [second, config])
    expect(await on(lab, "mirror", `sha256sum < ${data(digest)}`)).toContain(digest.slice(7));
});

test("a restore refuses a mirror whose containers pulumi up would not start", async () => {
  const state = parseState(await lab.must(["pulumi", "stack", "export", "--show-secrets"]));
  const containers = containersOn({ address: lab.address("mirror") }, state);
  expect(containers).toEqual(["airlock-registry-pull", "airlock-registry-push"]);
  expect(containersOn({ address: "192.0.2.5" }, state)).toEqual([]);
  const refusal = async (recorded: string[], prefix = "") => {
    const attempt = (script) => lab.ssh("mirror", `${prefix}${script.text}`);
    return (await refuseStoppedContainers({ name: "mirror", attempt }, recorded)).map(({ reason }) => reason).join();
  };
  expect(await refusal(containers)).toBe("");
  expect(await refusal([], "DOCKER_HOST=unix:///run/absent.sock ")).toContain("its Docker does not answer");
  await on(lab, "mirror", "docker stop airlock-registry-push");
  expect(await refusal(containers)).toBe("the stack records airlock-registry-push, which Docker is not running");
  expect(await refusal([])).toBe("");
  await on(lab, "mirror", "docker start airlock-registry-push");
});

test("the mirror comes back after its Docker has lost the containers, the image and the volume", async () => {
  const images = "docker images -q airlock.invalid/registry";
  await on(
    lab,
    "mirror",
    `docker rm -f $(docker ps -aq); docker rmi -f $(${images}); docker volume rm airlock-registry`,
  );
  // The stand-in cannot refresh, so this does to the state what a refresh would.
  const state = JSON.parse(await lab.must(["pulumi", "stack", "export"]));
  const isGone = (urn: string) => /docker:index\/(container|volume):/.test(urn);
  const kept = (urns: string[] = []) => urns.filter((urn) => !isGone(urn));
  state.deployment.resources = state.deployment.resources
    .filter(({ urn }) => !isGone(urn))
    .map((each) => ({ ...each, dependencies: kept(each.dependencies), propertyDependencies: undefined }));
  writeFileSync(join(lab.folder, "refreshed.json"), JSON.stringify(state));
  await succeeds(lab, ["stack", "import", "--file", "refreshed.json"]);

  expect(await succeeds(lab, ["preview", "--diff"])).toContain("airlock.invalid/registry:");
  await succeeds(lab, ["up", "--yes"]);
  expect(await on(lab, "mirror", images)).not.toBe("");
  await expectClean(lab);
  const { app } = await outputs();
  await on(lab, "mirror", `docker pull -q ${app}`);
});

test("destroy removes the containers, and keeps their volume", async () => {
  await succeeds(lab, DESTROY);
  expect(await on(lab, "mirror", "docker ps -aq; docker volume ls -q")).toBe("airlock-registry");
});
