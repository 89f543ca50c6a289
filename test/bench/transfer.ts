import { blobName } from "../../src/oci/layout";
import { outputOf } from "../lab/command";
import { atDistance } from "../lab/hosts/distance";
import type { Lab } from "../lab/lab";
import { addBlob, MIB, noise, sending } from "../support/blobs";
import { alternate, type Benchmark, type Row, rowOf, seconds } from "./measure";
import { sshOptions, withLab } from "./site";

async function transfer(lab: Lab, name: string, size: number, isChecked: boolean): Promise<Row> {
  const { digest } = await addBlob(lab.folder, "", noise(size));
  const ours = sending(lab, "w1", digest);
  const timed = (commands: string[][], path: string) => async () => {
    await lab.must(["sync"]);
    const taken = await seconds(async () => {
      for (const argv of commands) await lab.must(argv);
    });
    const check = `echo ${digest.slice(7)} ${path} | sha256sum -c && rm ${path}`;
    outputOf([check], await lab.ssh("w1", check));
    return taken;
  };
  const [host, file] = [lab.address("w1"), "/var/tmp/file"];
  const scp = ["scp", ...sshOptions(lab), blobName(digest), `${host}:${file}`];
  const check = ["ssh", ...sshOptions(lab), host, `sha256sum ${file} && sync ${file}`];
  const samples = await alternate(3, {
    airlock: timed([ours.argv], ours.stored),
    [isChecked ? "scp + sha256sum + sync" : "scp"]: timed(isChecked ? [scp, check] : [scp], file),
  });
  return rowOf(name, "s", samples);
}

export const transfers: Benchmark = {
  rows: ["transfer", "transfer-far"],
  run: (wanted) =>
    withLab({ name: "bench", hosts: ["w1"] }, async (lab) => [
      ...(wanted.includes("transfer") ? [await transfer(lab, "transfer", 1024 * MIB, true)] : []),
      ...(wanted.includes("transfer-far")
        ? [await atDistance(lab, 100, () => transfer(lab, "transfer-far", 256 * MIB, false))]
        : []),
    ]),
};
