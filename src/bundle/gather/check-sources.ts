import { locationOf } from "../../addons/render";
import { Failure, inScratchFolder, isUrl, parseReference } from "../../base";
import type { BinaryDownload } from "../../images/downloads";
import { clusterDownloads, withLockedRuntimes } from "../../images/downloads";
import { containerdFor } from "../../images/lock";
import { planImages, statedArchives } from "../../images/plan";
import { releaseOf } from "../../images/versions";
import { Meter } from "../../oci/meter";
import { Http } from "../../oci/registry/http";
import { answerOf, shown } from "../../oci/registry/response";
import { retrying } from "../../oci/registry/retry";
import type { LocatedSpec } from "../../spec/schema/cluster";
import { asRelocked, isInBundle, readAddon } from "../addons";
import { lockIfAny } from "../lock-file";
import { Store } from "../store";
import { bundledPolicy } from "./all";
import { Attempts } from "./attempts";
import { downloadOf } from "./binaries";
import { chooseCrictl } from "./crictl";
import { addressOf, type Download, sizeOfFile } from "./download";
import { CARRY_FIX, listedFiles, OCI } from "./file";
import { toolsOf } from "./operator-tools";
import { withEtcdVia } from "./release";
import { Upstreams } from "./upstreams";

type Place = Pick<Download, "location" | "fix">;

export interface CheckReport {
  /** The addresses, files and images that are there. */
  found: string[];
  failures: string[];
  /** What could not be asked for without a download. */
  unchecked: string[];
}

/** Some servers sign their addresses for GET alone. Those are asked for one byte, which is not read. */
async function askFor(http: Http, url: URL, fix: string): Promise<void> {
  let response = await http.send(url, { method: "HEAD", brief: false });
  if (response.statusCode !== 200 && response.statusCode !== 404)
    response = await http.send(url, { headers: { range: "bytes=0-0" } });
  if (response.statusCode !== 200 && response.statusCode !== 206)
    throw new Failure(`cannot download ${shown(url)}`, await answerOf(response), fix);
  response.body.destroy();
}

const withChecksum = ({ location, checksum, fix }: Place & { checksum?: string }): Place[] =>
  [location, checksum ?? []].flat().map((each) => ({ location: each, fix }));

function placesOf(spec: LocatedSpec, packages: BinaryDownload[]): Place[] {
  const { carry, addons, upstream } = spec;
  const files = [...listedFiles(carry), ...(carry.operator ? toolsOf(carry.operator) : [])];
  const downloads: (Place & { checksum?: string })[] = [
    ...packages.map((each) => downloadOf(each, upstream.binaries[each.name])),
    ...files.map((file) => ({ ...file, fix: CARRY_FIX })),
    ...addons
      .map(locationOf)
      .filter(isUrl)
      .map((location) => ({ location, fix: "correct its entry under addons" })),
  ];
  return [...new Map(downloads.flatMap(withChecksum).map((place) => [place.location, place])).values()];
}

/** Asks for every address and image that a bundle needs. It downloads none of them, and writes neither lock nor bundle. */
export function checkSources(spec: LocatedSpec): Promise<CheckReport> {
  return inScratchFolder(async (folder) => {
    const lock = lockIfAny(spec.lock);
    const release = withEtcdVia(releaseOf(spec.kubernetesVersion, lock?.kubernetes), lock, spec);
    const upstreams = new Upstreams(spec.upstream, await Store.open(folder, new Meter()));
    const [http, attempts, unchecked] = [new Http({ proxy: true }), new Attempts(), [] as string[]];

    const askForImage = async (name: string, from?: string): Promise<string> => {
      if (await (await upstreams.of(name, from)).current()) return name;
      const place = upstreams.repository(name).describe();
      throw new Failure(
        `cannot find ${name}`,
        `${place} has no such ${parseReference(name).digest ? "digest" : "tag"}`,
        name.endsWith(`:v${spec.kubernetesVersion}`) ? "check kubernetesVersion" : "check the image's name and tag",
      );
    };
    const describe = ({ location }: Place): string =>
      isUrl(location) && !OCI.test(location)
        ? shown(addressOf(location, spec.upstream.sites))
        : location.replace(OCI, "");
    const askForPlace = async (place: Place): Promise<string> => {
      const { location, fix } = place;
      if (OCI.test(location)) await askForImage(describe(place));
      else if (isUrl(location)) await retrying(() => askFor(http, addressOf(location, spec.upstream.sites), fix));
      else await sizeOfFile(location, fix);
      return describe(place);
    };
    const packages = clusterDownloads(withLockedRuntimes(spec, containerdFor(lock)));
    const crictl = chooseCrictl(spec, packages, lock, false);
    const [required, optional] = crictl.isRequired ? [crictl.packages, []] : [[], crictl.packages];
    const spare = new Attempts();
    const places = [
      ...(await attempts.each(placesOf(spec, [...packages, ...required]), describe, askForPlace)),
      ...(await spare.each(
        optional.flatMap((each) => withChecksum(downloadOf(each))),
        describe,
        askForPlace,
      )),
    ];
    if (spare.failures.size > 0)
      unchecked.push("crictl, whose download does not answer, so nodes would get none; set upstream.binaries.crictl");

    const addons = await attempts.addons(spec, (source, apis) =>
      readAddon({ ...source, fromBundle: false }, spec, apis).catch((error: unknown) => {
        if (!(error instanceof Failure && isInBundle(source) && isUrl(locationOf(source)))) throw error;
        unchecked.push(`the images of the add-on ${source.name}, since only its download names them`);
        return undefined;
      }),
    );
    const policy = bundledPolicy(spec, addons.map(asRelocked));
    const stated = statedArchives(release, policy);
    const sources = planImages(release, policy).map(({ source }) => source);
    const images = await attempts.each(sources, String, (name) => askForImage(name, stated.get(name)));
    return { found: [...places.sort(), ...images.sort()], failures: [...attempts.failures].sort(), unchecked };
  });
}
