import { expect, test } from "vitest";
import { formatReference, parseReference } from "../../src/base/image-reference";
import { must } from "../lab/command";
import { scratchFolder } from "../support/cluster-file";
import { images } from "../support/images";
import { fc } from "../support/property";
import { registry } from "../support/servers";
import { publishTo } from "../support/site";
import { tool, tryTool } from "../support/tools";

// Each tool writes the name into a local archive, so none is ever dialled.

const names = fc.sample(
  fc
    .tuple(
      fc.constantFrom("", "", "docker.io/", "index.docker.io/", "localhost/", "a.test:5000/", "reg:80/", "a.test:x/"),
      fc.constantFrom("", "", "library/", "ab/", "a_b/c--d/", "a__b/", "a___b/", "-a/", "/"),
      fc.constantFrom("app", "app", "a.b", "a-b", "a..b", "App", "app-", "a b"),
      fc.constantFrom("", ":1", ":1", ":V_1.0-x", ":-1", ":a:b", `:${"t".repeat(128)}`, `:${"t".repeat(129)}`),
    )
    .map((parts) => parts.join("")),
  150,
);

function ours(name: string) {
  try {
    return parseReference(name);
  } catch {
    return undefined;
  }
}

test("skopeo, whose parser the runtimes share, accepts the same names and spells them out alike", async () => {
  const [cwd, url] = [scratchFolder(), await registry()];
  await publishTo(url, "app", "1", (await images.single("app")).digest);
  await tool("skopeo", ["copy", "--src-tls-verify=false", `${url.replace("http", "docker")}/app:1`, "dir:app"], {
    cwd,
  });
  expect(names.filter(ours).length).toBeGreaterThan(20);
  for (const [index, name] of names.entries()) {
    const { code } = await tryTool("skopeo", ["copy", "dir:app", `docker-archive:${index}.tar:${name}`], { cwd });
    const listed =
      code === 0 && JSON.parse(await tool("skopeo", ["list-tags", `docker-archive:${index}.tar`], { cwd }));
    const reference = ours(name);
    expect(reference && formatReference(reference), name).toBe(listed ? listed.Tags[0] : undefined);
  }
});

test("crane takes a name that Airlock accepts, and its full spelling, for one image", async () => {
  const cwd = scratchFolder();
  await must(["tar", "-cf", "layer.tar", "--files-from", "/dev/null"], { cwd });
  const find = async (name: string) => (await tryTool("crane", ["digest", "--tarball", "out.tar", name], { cwd })).code;
  for (const name of names.filter(ours)) {
    await tool("crane", ["append", "--new_layer", "layer.tar", "--new_tag", name, "--output", "out.tar"], { cwd });
    expect(await find(formatReference(parseReference(name))), name).toBe(0);
  }
  expect(await find("a.test/another:1")).toBe(1);
});
