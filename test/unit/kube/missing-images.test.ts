import { expect, test } from "vitest";
import { missingImages } from "../../../src/kube/missing-images";

const known = {
  plan: [{ source: "quay.io/a/x:1", target: "m.test:5000/quay.io/a/x:1" }],
  passThrough: ["site.test"],
  built: ["own:1"],
  mirror: { host: "m.test:5000", redirect: { "quay.io": ["quay.io"], "docker.io": ["hub"] } },
};
const pod = (image: string, more = {}) => ({ namespace: "n", pod: "p", container: "c", image, ...more });

test("what the plan has, a site's registry serves, a build pushes or kubeadm runs is not missing", () => {
  const names = [
    "quay.io/a/x:1",
    "m.test:5000/quay.io/a/x:1",
    "site.test/y:1",
    "m.test:5000/hub/library/own:1-0123456789ab",
    "No Name",
  ];
  const core = pod("registry.k8s.io/etcd:3", { namespace: "kube-system", container: "etcd" });
  expect(missingImages([...names.map((each) => pod(each)), core], known)).toEqual([]);
});

test("a missing image is listed once, by its upstream name", () => {
  const used = [
    pod("y:1"),
    pod("m.test:5000/hub/library/y:1", { pod: "q", waiting: "ImagePullBackOff" }),
    pod("m.test:5000/ghcr.io/a/x:2", { namespace: "kube-system", container: "etcd", waiting: "ErrImagePull" }),
  ];
  expect(missingImages(used, known)).toEqual([
    { image: "docker.io/library/y:1", pods: ["n/p", "n/q"], failsToPull: true },
    { image: "ghcr.io/a/x:2", pods: ["kube-system/p"], failsToPull: true },
  ]);
});
