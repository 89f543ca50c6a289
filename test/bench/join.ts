import { join } from "node:path";
import type { Lab } from "../lab/lab";
import { say } from "../lab/progress";
import { idleStack } from "./idle-stack";
import { alternate, type Row, rowOf, seconds } from "./measure";
import { numbered, on, PREVIEW, QUICK_SSH, requireReady, sshOptions, stateIn, UP, withLab } from "./site";

const NODES = 12;
const [OLD, NEW] = [["cp1", ...numbered("w", NODES - 1)], `w${NODES}`];
const KUBECTL = "kubectl --kubeconfig /etc/kubernetes/admin.conf";
const INSTALLED = [
  "usr/local/bin opt/cni/bin etc/airlock etc/containerd etc/cni/net.d etc/sysctl.d/99-zz-airlock.conf",
  "etc/systemd/system/{containerd,kubelet,airlock-*}.service*",
].join(" ");

/** `join.sh` installs the files that Airlock has just put on the new node. */
async function scriptFor(lab: Lab): Promise<string[]> {
  const archive = join(lab.home, "node.tar");
  await lab.must(["sh", "-ec", '"$@" > "$0"', archive, ...lab.sshCommand(NEW), `cd /; tar -c ${INSTALLED}`]);
  const { images } = JSON.parse(await lab.must(["airlock", "plan", "--json"]));
  const needed = images.filter(({ role }) => ["pause", "kube-proxy"].includes(role)).map(({ target }) => target);
  const range = await on(lab, "cp1", `${KUBECTL} get node ${NEW} -o jsonpath={.spec.podCIDR}`);
  const hosts = [NEW, ...OLD].map((host) => lab.address(host));
  const options = [...sshOptions(lab), ...QUICK_SSH];
  return ["bash", join(__dirname, "join.sh"), archive, needed.join(" "), range, ...hosts, "--", ...options];
}

async function timeJoin(lab: Lab, argv: string[]): Promise<number> {
  await lab.wipe(NEW);
  await lab.must(["sync"]);
  const taken = await seconds(() => lab.must(argv));
  await requireReady(lab, NODES + 1);
  return taken;
}

/** One more worker in a cluster of 12 nodes. */
export const joinVersusScript = (): Promise<Row[]> =>
  withLab({ name: "bench", hosts: ["mirror", ...OLD, NEW] }, async (lab) => {
    const after = lab.spec();
    const before = { ...after, workers: after.workers.slice(0, -1) };
    lab.writeSpec(before);
    await lab.bundle();
    await lab.must(UP);
    const idle = await idleStack(lab, stateIn(lab));
    let argv: string[] = [];
    const parts = await alternate(3, {
      async airlock() {
        lab.writeSpec(after);
        const taken = await timeJoin(lab, UP);
        argv = await scriptFor(lab);
        lab.writeSpec(before);
        await lab.must(UP);
        return taken;
      },
      async script() {
        const taken = await timeJoin(lab, argv);
        const range = argv[4];
        await lab.powerOff(NEW);
        await on(lab, "cp1", `${KUBECTL} delete node ${NEW}`);
        await on(lab, "cp1", `${KUBECTL} delete pods -A --force --field-selector spec.nodeName=${NEW}`);
        for (const host of OLD) await on(lab, host, `ip route delete ${range}`);
        return taken;
      },
      pulumi: () => seconds(() => lab.must(PREVIEW, idle)),
    });
    const { airlock = [], script = [], pulumi = [] } = parts;
    say(`the peer's parts: ${JSON.stringify({ script, pulumi })}`);
    const peer = script.map((own, at) => own + pulumi[at]);
    return [rowOf("join-vs-script", "s", { airlock, "script + idle preview": peer })];
  });
