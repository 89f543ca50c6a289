import { expect, test } from "vitest";
import { clusterImages } from "../../../../src/host/decommission/images";
import { surveyOf } from "../../../support/survey";

test("of a shared runtime's images, only those that have no name of the host's own go", () => {
  const row = (id: string, repository: string, tag: string) => `sha256:${id} ${repository} ${tag} <none>`;
  const rows = [
    row("a", "registry.k8s.io/pause", "3.10"),
    row("b", "team/app", "1"),
    row("b", "own/copy", "1"),
    row("c", "registry.k8s.io/pause", "2.0"),
  ];
  const staged = ["registry.k8s.io/pause:3.10", "docker.io/team/app:1"].map((target) => ({ target }));
  const survey = surveyOf({ kind: "docker", images: [...rows, "end"].join("\n") });
  expect(clusterImages({ images: staged } as never, survey)).toEqual(["sha256:a"]);
});

test("an image that is named after the mirror goes only if the mirror is Airlock's own", () => {
  const survey = surveyOf({ kind: "docker", images: "sha256:a registry.test:5000/billing/build 7 <none>\nend" });
  const from = (existing) => ({ images: [], mirror: { url: "https://registry.test:5000", redirect: {}, existing } });
  expect([clusterImages(from(false), survey), clusterImages(from(true), survey)]).toEqual([["sha256:a"], []]);
});
