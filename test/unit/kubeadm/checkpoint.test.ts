import { describe, expect, test } from "vitest";
import { planRollback } from "../../../src/kubeadm/checkpoint";

describe("a rollback", () => {
  const at = (etcd: string, apiServer: string, keys: string[] = []) => ({
    versions: { etcd, "kube-apiserver": apiServer },
    keys,
  });
  const before = at("3.5.21", "1.33.4");
  const plan = (now, etcd: boolean, apiServer: boolean) => {
    const { kept, impossible } = planRollback(before, now, { etcd, apiServer });
    return impossible ? "none" : [...kept.keys()];
  };

  test("is whole where no later version has touched the data", () => {
    expect([plan(at("3.6.5", "1.34.3"), false, false), plan(at("3.5.22", "1.33.5"), true, true)]).toEqual([[], []]);
  });

  test("keeps an etcd that has opened the data, and is not made once a later API server has served", () => {
    expect([plan(at("3.6.5", "1.34.3"), true, false), plan(at("3.5.21", "1.34.3"), true, true)]).toEqual([
      ["etcd"],
      "none",
    ]);
  });

  test("keeps a key that may be in use", () => {
    const now = at("3.5.21", "1.33.4", ["a"]);
    expect([plan(now, false, true), plan(now, false, false)]).toEqual([["kube-apiserver"], []]);
  });
});
