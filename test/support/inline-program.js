// Previews an inline program through the Automation API, in one process, with each given image in an add-on's manifest.
const { writeFileSync } = require("node:fs");
const { LocalWorkspace } = require("@pulumi/pulumi/automation");
const { ImageSet, readClusterFile } = require("../../dist");

async function program() {
  const { images, addons, kubernetesVersion, bundle, lock } = readClusterFile("cluster.yaml");
  const set = new ImageSet("images", { ...images, addons, kubernetesVersion, bundle, lock });
  set.plan.apply((plan) =>
    console.log(
      plan
        .filter(({ role }) => role === "extra")
        .map(({ source }) => source)
        .join(),
    ),
  );
}

async function main() {
  const stack = await LocalWorkspace.createStack(
    { projectName: "inline", stackName: "inline", program },
    { workDir: "." },
  );
  for (const image of process.argv.slice(2)) {
    const pod = {
      apiVersion: "v1",
      kind: "Pod",
      metadata: { name: "a" },
      spec: { containers: [{ name: "a", image }] },
    };
    writeFileSync("pod.json", JSON.stringify(pod));
    await stack.preview();
  }
}

void main();
