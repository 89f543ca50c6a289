import { expect, test } from "vitest";
import { Api } from "../../../src/kube/kubectl-api";
import { clusterView } from "../../../src/run/cluster-view";
import { Unreachable } from "../../../src/ssh/host";

test("a refused SSH key is not taken for a control plane that needs repair", async () => {
  const refusal = new Unreachable("cp1: cannot log in", "the key was refused", "add it to authorized_keys", false);
  const run = { survey: () => Promise.reject(refusal) };
  expect((await clusterView("edge", { controlPlanes: [{}] }, { run })).fix).toBe(refusal.fix);
  await expect(Api.find([{ host: { address: "192.0.2.11" }, attempt: run.survey }])).rejects.toBe(refusal);
});
