import { existsSync, readFileSync } from "node:fs";
import { mkdir, symlink } from "node:fs/promises";
import { join } from "node:path";
import { onPath } from "../command";
import { pathWithChartTools } from "../programs";
import { builtInModule, QUICK_BUILD } from "../sources/go";

const PROVIDER = "github.com/pulumi/pulumi-kubernetes/provider/v4";
const KUBERNETES = { version: "4.25.0", commit: "4.0.0-20260115033456-f47bc2d6f199" };
const YAML = "github.com/pulumi/pulumi-yaml/cmd/pulumi-language-yaml";

/** One module builds all three, so that Pulumi's own packages are compiled once. The module lacks the files that its `main` embeds. */
export function buildPlugins(): Promise<string> {
  const version = `-ldflags='-s -w -X ${PROVIDER}/pkg/version.Version=v${KUBERNETES.version}'`;
  return builtInModule(
    PROVIDER,
    KUBERNETES.commit,
    `export CGO_ENABLED=0
go mod edit -dropreplace github.com/pulumi/pulumi-kubernetes/sdk/v4 -require github.com/pulumi/pulumi-yaml@v1.25.0
for name in schema terraform-mapping; do cp cmd/*/$name.json cmd/pulumi-resource-kubernetes/$name-embed.json; done
mkdir cmd/python-sdk; cat > cmd/python-sdk/main.go <<'END'
${readFileSync(join(__dirname, "python-sdk.go"), "utf8")}
END
${QUICK_BUILD} ${version} -o "$OUT/" ./cmd/pulumi-resource-kubernetes ./cmd/python-sdk ${YAML}`,
  );
}

async function install(lab: string, plugin: string, program: string, target: string): Promise<void> {
  await mkdir(join(lab, "home/.pulumi/plugins", plugin), { recursive: true });
  await symlink(target, join(lab, "home/.pulumi/plugins", plugin, program));
}

/** Gives a lab's operator the Kubernetes provider, the YAML language, `helm` and `kustomize`. */
export async function installPlugins(lab: string): Promise<void> {
  if (existsSync(join(lab, "bin/kustomize"))) return;
  const [folder, path] = await Promise.all([buildPlugins(), pathWithChartTools()]);
  const provider = "pulumi-resource-kubernetes";
  await install(lab, `resource-kubernetes-v${KUBERNETES.version}`, provider, join(folder, provider));
  await symlink(join(folder, "pulumi-language-yaml"), join(lab, "bin/pulumi-language-yaml"));
  for (const name of ["helm", "kustomize"]) await symlink(onPath(name, path) ?? name, join(lab, "bin", name));
}

export function installDockerStandIn(lab: string): Promise<void> {
  const { version } = require("@pulumi/docker/package.json");
  return install(lab, `resource-docker-v${version}`, "pulumi-resource-docker", join(__dirname, "docker-plugin.js"));
}
