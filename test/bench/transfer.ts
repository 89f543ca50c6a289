import { blobName } from "../../src/oci/layout";
import { outputOf } from "../lab/command";
import { atDistance } from "../lab/hosts/distance";
import type { Lab } from "../lab/lab";
import { addBlob, MIB, noise, sending } from "../support/blobs";
import { alternate, type Benchmark, type Row, rowOf, seconds } from "./measure";
import { sshOptions, withLab } from "./site";

async function transfer(lab: Lab, name: string, size: number): Promise<Row> {
  const { digest } = await addBlob(lab.folder, "", noise(size));
  const ours = sending(lab, "w1", digest);
  const timed = (argv: string[], path: string) => async () => {
    await lab.must(["sync"]);
    const taken = await seconds(() => lab.must(argv));
    const check = `echo ${digest.slice(7)} ${path} | sha256sum -c && rm ${path}`;
    outputOf([check], await lab.ssh("w1", check));
    return taken;
  };
  const samples = await alternate(3, {
    airlock: timed(ours.argv, ours.stored),
    scp: timed(["scp", ...sshOptions(lab), blobName(digest), `${lab.address("w1")}:/var/tmp/file`], "/var/tmp/file"),
  });
  return rowOf(name, "s", samples);
}

export const transfers: Benchmark = {
  rows: ["transfer", "transfer-far"],
  run: (wanted) =>
    withLab({ name: "bench", hosts: ["w1"] }, async (lab) => [
      ...(wanted.includes("transfer") ? [await transfer(lab, "transfer", 1024 * MIB)] : []),
      ...(wanted.includes("transfer-far")
        ? [await atDistance(lab, 100, () => transfer(lab, "transfer-far", 256 * MIB))]
        : []),
    ]),
};
