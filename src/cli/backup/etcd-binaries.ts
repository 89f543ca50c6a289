import { Readable } from "node:stream";
import { Failure, parseReference, sh } from "../../base";
import { openBundle } from "../../bundle/bundle";
import { lockedPlan } from "../../bundle/lock-file";
import { containerOn } from "../../host/survey/kubeadm-files";
import { type NodeImage, onNode } from "../../images/preload";
import type { BackupOptions } from "../../kubeadm/etcd/backup";
import { ETCD_BIN, ETCD_PROGRAMS } from "../../kubeadm/etcd/snapshot";
import { manifestTree, type Source } from "../../oci/content";
import { eachEntry, RootFs } from "../../oci/root-fs";
import { puller } from "../../run/mirror-access";
import type { SurveyedHost } from "../../run/surveys";
import type { LocatedSpec } from "../../spec/schema/cluster";
import { failedOnHost } from "../../ssh/host";
import type { Shell } from "../../ssh/shell";
import { withClient } from "../mirror";
import { note } from "../terminal";

/** Reads from the bundle, or from an existing registry if the bundle lacks the image. */
async function withSource(spec: LocatedSpec, image: NodeImage, work: (source: Source) => Promise<void>): Promise<void> {
  const url = spec.mirror?.url;
  const bundle = await openBundle(spec.bundle).catch((error: unknown) => (url ? undefined : Promise.reject(error)));
  if (bundle && (!url || (await bundle.sizeOf(image.id)) !== undefined)) return work(bundle);
  await withClient({ spec, url: url ?? "" }, puller, (client) =>
    work(client.repository(parseReference(image.target).path)),
  );
}

function plannedEtcd(spec: LocatedSpec, { survey }: SurveyedHost): NodeImage {
  const etcd = lockedPlan(spec, spec.images).filter(({ role }) => role === "etcd");
  const [image] = etcd.flatMap((each) => onNode(each, survey.architecture));
  if (!image) throw new Failure(`the lock has no etcd for ${survey.architecture}`, undefined, "make the bundle again");
  return image;
}

function serves(image: NodeImage, { survey }: SurveyedHost): boolean {
  const running = containerOn(survey, "etcd")?.image;
  return survey.cluster !== undefined && running?.endsWith(`:${parseReference(image.target).tag}`) === true;
}

/**
 * Copies etcd's binaries from the spec's image to a folder on a host. This needs no container runtime.
 * If the host already runs that etcd, it has them.
 */
export async function sendEtcdBinaries(
  spec: LocatedSpec,
  seen: SurveyedHost,
  connection: Shell,
  folder: string,
): Promise<void> {
  const image = plannedEtcd(spec, seen);
  if (serves(image, seen)) return;
  await withSource(spec, image, async (source) => {
    const tree = await manifestTree(source, await source.manifest(image.digest));
    const layers = tree.find(({ document }) => document.config?.digest === image.id)?.document.layers ?? [];
    const root = await RootFs.read(source, layers, "");
    for (const name of ETCD_PROGRAMS) {
      const [file, path] = [root.file(`${ETCD_BIN}/${name}`), `${folder}/${name}`];
      if (!file) continue;
      const receive = async (content: AsyncIterable<Buffer>): Promise<void> => {
        const input = Readable.from(content, { objectMode: false });
        await connection.run(`receive ${name}`, sh`mkdir -p ${folder}; cat > ${path}; chmod 700 ${path}`, { input });
      };
      await eachEntry(await source.open(file.layer), (_header, content, index) =>
        index === file.index ? receive(content) : undefined,
      );
    }
  });
}

/** Supplies etcd's binaries for a backup, unless the control plane is serving and so has them. */
export function supplyUnlessServing(spec: LocatedSpec, seen: SurveyedHost, connection: Shell): BackupOptions["supply"] {
  if (seen.survey.cluster) return undefined;
  return (folder) =>
    sendEtcdBinaries(spec, seen, connection, folder).catch(async (error: unknown) => {
      if (!failedOnHost(error)) throw error;
      await connection.run("clear a scratch folder", sh`rm -rf ${folder}`);
      if (!seen.survey.staticPods.get("etcd")?.command) note(`etcd's binaries are not available: ${error.what}`);
    });
}
