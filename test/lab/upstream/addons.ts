import { readdirSync, renameSync } from "node:fs";
import { join } from "node:path";
import { images } from "../../support/images";
import { must } from "../command";
import { builtInModule, goPrograms, moduleFolder, QUICK_BUILD } from "../sources/go";
import type { Files } from "./archive";
import { skeleton } from "./images";

// Add-ons that others wrote: their own charts, with images assembled from their real programs.

const METRICS_SERVER = { module: "sigs.k8s.io/metrics-server", version: "0.8.1" };
/** The last minor whose programs are in its Go module. */
const CERT_MANAGER = { module: "github.com/cert-manager/cert-manager", version: "1.11.5" };
const CERT_MANAGER_PROGRAMS = ["controller", "webhook", "cainjector", "acmesolver", "ctl"];

export const builtMetricsServer = () =>
  goPrograms({
    name: "metrics-server",
    version: METRICS_SERVER.version,
    commands: [`${METRICS_SERVER.module}/cmd/metrics-server`],
  });

export const builtCertManager = () =>
  builtInModule(
    CERT_MANAGER.module,
    CERT_MANAGER.version,
    `CGO_ENABLED=0 ${QUICK_BUILD} -o "$OUT/" ${CERT_MANAGER_PROGRAMS.map((name) => `./cmd/${name}`).join(" ")}`,
  );

/** Writes an image as an archive that knows its own name, for `upstream.archives`. */
export async function saveImage(folder: string, name: string, files: Files, config: object): Promise<string> {
  const file = join(folder, `${name.replace(/\W/g, "-")}.tar`);
  const { digest } = await images.of([{ ...skeleton, ...files }], { Env: ["PATH=/bin"], ...config });
  await images.save(file, digest, name);
  return file;
}

const imageOf = (folder: string, name: string, program: string) =>
  saveImage(folder, name, { program: { copy: program } }, { Entrypoint: ["/program"], User: "1000" });

const copy = (from: string, to: string) => must(["cp", "-r", "--no-preserve=mode", from, to]);

/** By default for kubelets that sign their own certificates. */
export async function metricsServer(folder: string, args = ["--kubelet-insecure-tls"]) {
  const { module, version } = METRICS_SERVER;
  await copy(join(await moduleFolder(module, version), "charts/metrics-server"), folder);
  const program = join(await builtMetricsServer(), "metrics-server");
  const values = { image: { tag: `v${version}` }, args };
  return {
    addon: { name: "metrics-server", chart: "./metrics-server", namespace: "kube-system", values },
    archives: [await imageOf(folder, `registry.k8s.io/metrics-server/metrics-server:v${version}`, program)],
  };
}

/** The chart is put together as its release does it: with its definitions among the templates, and its version. */
export async function certManager(folder: string) {
  const { module, version } = CERT_MANAGER;
  const [source, chart] = [await moduleFolder(module, version), join(folder, "cert-manager")];
  await copy(join(source, "deploy/charts/cert-manager"), folder);
  for (const name of readdirSync(join(source, "deploy/crds")).filter((each) => each.endsWith(".yaml")))
    await copy(join(source, "deploy/crds", name), join(chart, "templates"));
  renameSync(join(chart, "Chart.template.yaml"), join(chart, "Chart.yaml"));
  await must(["sed", "-i", `s/v0.1.0/v${version}/`, join(chart, "Chart.yaml")]);
  const programs = await builtCertManager();
  const archives: string[] = [];
  for (const name of CERT_MANAGER_PROGRAMS)
    archives.push(await imageOf(folder, `quay.io/jetstack/cert-manager-${name}:v${version}`, join(programs, name)));
  return { addon: { name: "cert-manager", chart: "./cert-manager", namespace: "cert-manager" }, archives };
}
