import { runtime } from "@pulumi/pulumi";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { MirrorRegistry } from "../../src";
import { images } from "../support/images";
import { site } from "../support/site";

const MADE = {
  ...{ caCertificate: "ca", serverCertificate: "certificate", serverKey: "server key", formerLogin: "" },
  ...{ pullPassword: "pull password", pullHash: "pull hash", pushPassword: "push password", pushHash: "push hash" },
  imageId: "sha256:loaded",
};

test("a mirror in containers asks the Docker provider for one volume and two containers, and the pull login opens only the one that is read-only", async () => {
  const { at, spec, publish, ok, locked } = await site();
  await publish("library/registry", "3", images.single("registry"));
  spec.mirror = { host: { address: "192.0.2.5" }, container: { image: "registry:3" } };
  await ok("bundle create");

  const declared = new Map();
  await runtime.setMocks({
    call: () => ({}),
    newResource({ type, name, inputs }) {
      declared.set(name, { type, ...inputs });
      return { id: name, state: { ...inputs, ...(type.startsWith("airlock:") && MADE) } };
    },
  });
  const artifacts = { bundle: at("edge.bundle"), lock: at("edge.lock.json") };
  const mirror = new MirrorRegistry("m", { ...spec.mirror, ...artifacts, ssh: { user: "ops", port: 2222 } });
  await new Promise((resolve) => mirror.pullAccess.apply(resolve));

  expect(declared.get("m-docker")).toMatchObject({ type: "pulumi:providers:docker", host: "ssh://ops@192.0.2.5:2222" });
  expect(declared.get("m-images")).toEqual({ type: "docker:index/volume:Volume", name: "airlock-registry" });
  expect(declared.get("m-image").image.id).toBe(locked("docker.io/library/registry:3")?.platforms[0].config);
  expect(declared.get("m-check").containers).toEqual(["m-pull", "m-push"]);
  const [pull, push] = ["m-pull", "m-push"].map((name) => declared.get(name));
  for (const container of [pull, push]) {
    expect(container).toMatchObject({
      type: "docker:index/container:Container",
      image: MADE.imageId,
      volumes: [{ volumeName: "airlock-registry" }],
    });
    expect(JSON.stringify(container)).not.toContain(" password");
  }
  const uploaded = ({ uploads }, name: string) => uploads.find(({ file }) => file.endsWith(name)).content;
  expect(parse(uploaded(pull, "pull.yaml")).storage.maintenance.readonly).toEqual({ enabled: true });
  expect(uploaded(pull, ".htpasswd")).toContain("airlock-pull:pull hash");
  expect(uploaded(push, ".htpasswd")).toBe("airlock-push:push hash\n");
});
