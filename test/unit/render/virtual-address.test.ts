import { expect, test } from "vitest";
import { routerIdOf } from "../../../src/render/virtual-address";
import { parseCluster } from "../../../src/spec/checks/cluster";
import { formatPath } from "../../../src/spec/problems";
import { planOf, smallCluster } from "../../support/cluster-file";

const second = { name: "cp2", address: "192.0.2.12" };
const problemsOf = (changes: object) =>
  parseCluster({ ...smallCluster, ...changes }).problems.map(({ path, message }) => `${formatPath(path)}: ${message}`);

test.each([
  [{ controlPlanes: [...smallCluster.controlPlanes, second] }, /^endpoint: is required/],
  [{ controlPlanes: [...smallCluster.controlPlanes, second], virtualAddress: "192.0.2.10" }, /^$/],
  [{ virtualAddress: "192.0.2.10", endpoint: "api.site.test" }, /^$/],
  [{ virtualAddress: "192.0.2.21" }, /^virtualAddress: is the address of w1/],
  [{ virtualAddress: "fd00::10" }, /^virtualAddress: must be IPv4/],
  [{ virtualAddress: "10.96.0.9" }, /^network.serviceCidr: .* holds 10.96.0.9/],
  [{ virtualAddress: "192.0.2.10", endpoint: "192.0.2.11" }, /^endpoint: must be virtualAddress/],
  [{ virtualAddress: "192.0.2.10", endpoint: "api.site.test:443" }, /^endpoint: .*port 6443/],
  [{ virtualRouterId: 7 }, /can be used only with virtualAddress/],
  [{ certificates: { days: 20 } }, /^certificates.renewWithinDays: must be less than the 20 days/],
  [{ mirror: { url: "https://site.test", loginGeneration: 2 } }, /^mirror.loginGeneration: can be used only with host/],
])("the spec %j", (changes, message) => {
  expect(problemsOf(changes).join("\n")).toMatch(message);
});

test("the virtual address is the endpoint, and only control planes get keepalived", async () => {
  const [cp1, w1] = (await planOf({ virtualAddress: "192.0.2.10" })).nodes.map(({ files }) => files);
  expect(cp1["/etc/airlock/kubeadm/init.yaml"]).toMatch(/controlPlaneEndpoint: "?192.0.2.10:6443/);
  expect(cp1["/etc/airlock/address/keepalived.conf"]).toContain("virtual_router_id 10\n");
  expect(Object.keys(w1).filter((path) => path.includes("address"))).toEqual([]);
  expect(routerIdOf("10.1.2.0")).toBe(255);
});
