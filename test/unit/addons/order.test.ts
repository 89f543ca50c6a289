import { expect, test } from "vitest";
import { prerequisitesOf, renderInOrder } from "../../../src/addons/order";

const addon = (name: string, kinds: string[], more = {}) => ({
  ...{ name, chart: name, apis: [`x/v1/${name}`], isPodNetwork: false, ...more },
  objects: kinds.map((kind) => ({ apiVersion: "x/v1", kind, metadata: { name } })),
});

test("a chart sees and waits for earlier add-ons, but a pod network not for those with pods", async () => {
  const sources = [
    addon("Defs", []),
    addon("Operator", ["Deployment"]),
    addon("Network", ["Defs", "Operator"], { isPodNetwork: true }),
    addon("App", ["Operator", "Later"]),
    addon("Later", []),
  ] as never[];
  const all = await renderInOrder(sources, async (source, earlierApis) => ({ ...source, earlierApis }));
  expect(all.map(({ earlierApis }) => earlierApis.length)).toEqual([0, 1, 1, 3, 4]);
  expect(sources.map((each) => prerequisitesOf(each, all))).toEqual([[], [], ["Defs"], ["Operator"], []]);
});
