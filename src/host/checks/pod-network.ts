import { posix } from "node:path";
import { isRange, overlap, prefixOf, rangesOf, sh } from "../../base";
import { needsOf, POD_NETWORKS, secondNetwork } from "../../images/pod-networks";
import { CNI_CONFIG, CNI_FOLDER, POD_PROTOCOL, SERVICE_PROTOCOL } from "../../render/network";
import { hasFirewall } from "../os/firewall";
import { FIREWALL_SECONDS, firewalls } from "../os/firewall-state";
import { probe } from "../survey/probe";
import { type Found, type HostChecks, hostCheck } from "./check";
import { isBuilt, isNode } from "./site";

const LEFT_BEHIND = /dev (flannel|cali|tunl0|vxlan[.-]|cilium_|kube-bridge)|proto (bird|80)\b/;

/** The names of the files in `/etc/cni/net.d`. */
export const cniConfigs = probe(
  "cni",
  sh`for file in ${CNI_FOLDER}/*.conf* ${CNI_FOLDER}/*.json; do [ ! -f "$file" ] || echo "\${file##*/}"; done`,
  (text) => text.split("\n").filter((name) => /\.(conf|conflist|json)$/.test(name)),
);

/** Whether NetworkManager runs, and is not told to leave Calico's interfaces alone. */
const managesCalicoLinks = probe(
  "network manager",
  sh`[ -d /run/NetworkManager ] && systemctl is-active --quiet NetworkManager && ! grep -rqs '^unmanaged-devices.*cali' /etc/NetworkManager && echo manages`,
  Boolean,
);

export const podNetworkChecks: HostChecks = {
  routes: hostCheck({
    verdict({ seen, site: { network } }) {
      const ours = new RegExp(` proto (${SERVICE_PROTOCOL}|${POD_PROTOCOL}) | dev cni0 `);
      const routes =
        isNode(seen) && !isBuilt(seen) ? seen.survey.routes.filter((route) => !ours.test(`${route} `)) : [];
      return routes.flatMap((route) => {
        const to = (route.split(" ")[0] ?? "").replace(/^[\d.]+$/, "$&/32");
        // A wider route through a gateway is harmless: the cluster's narrower route wins.
        const clashes = (ranges: string): boolean =>
          isRange(to) &&
          rangesOf(ranges).some(
            (range) => overlap(to, range) && (!route.includes(" via ") || prefixOf(to) >= prefixOf(range)),
          );
        return (["podCidr", "serviceCidr"] as const).map(
          (key): Found =>
            clashes(network[key]) && [
              `its route "${route}" overlaps network.${key} ${network[key]}`,
              LEFT_BEHIND.test(route)
                ? "an earlier pod network has left it there; reboot the machine"
                : "choose a range that the site does not use",
            ],
        );
      });
    },
  }),
  network: hostCheck({
    probes: { cniConfigs, managesCalicoLinks },
    verdict({ seen, site: { network, podNetworks }, all, cniConfigs, managesCalicoLinks }) {
      if (!isNode(seen)) return [];
      const isBridge = network.cni === "bridge";
      const addons = isBridge ? (podNetworks?.addons ?? []) : [];
      // Report a fault in the spec only once. A running cluster cannot change its network, so it only gets a warning.
      const twice = (seen === all.find(isNode) ? addons : []).map((addon): Found => {
        const [cause, fix] = secondNetwork(addon);
        return all.some((each) => isNode(each) && isBuilt(each))
          ? [cause, `remove it; ${fix}`, "uncertain"]
          : [cause, fix];
      });
      const foreign = (isBridge && addons.length === 0 ? cniConfigs : []).flatMap((file): Found[] => {
        const name = POD_NETWORKS.find(({ config }) => config.test(file))?.name;
        const winner =
          file < posix.basename(CNI_CONFIG)
            ? "pods get that one"
            : "pods get the bridge, and no network policy is enforced";
        const cause = `${CNI_FOLDER}/${file} sets up ${name} beside Airlock's bridge; ${winner}`;
        return name ? [[cause, `remove ${name} and that file, or for a new cluster set network.cni: none`]] : [];
      });
      const hasCalico = podNetworks?.known.includes("Calico") || cniConfigs.some((file) => /calico/.test(file));
      return [
        ...twice,
        ...foreign,
        managesCalicoLinks &&
          hasCalico && [
            "NetworkManager would take over Calico's interfaces and their routes",
            "put `[keyfile]` and `unmanaged-devices=interface-name:cali*;interface-name:tunl*;interface-name:vxlan*.calico;interface-name:*.cali` into /etc/NetworkManager/conf.d/calico.conf, and run `systemctl reload NetworkManager`",
          ],
      ];
    },
  }),
  firewall: hostCheck({
    probes: { firewalls },
    verdict({ seen, site: { network, opensFirewall, podNetworks }, firewalls: { firewalld, ufw } }) {
      if (!isNode(seen)) return [];
      const silent = firewalld?.state === "silent" ? "firewall-cmd" : ufw && !ufw.rules && "ufw";
      const ranges = firewalld && !opensFirewall ? [network.podCidr, network.serviceCidr].flatMap(rangesOf) : [];
      const now = firewalld?.state === "running" ? ranges.filter((range) => !firewalld.trusted.includes(range)) : [];
      const lacking = ranges.filter((range) => now.includes(range) || !firewalld?.trustedAtBoot.includes(range));
      const sources = lacking.map((range) => `--add-source=${range}`).join(" ");
      const mayBlockTunnel = hasFirewall(seen.survey) && (!opensFirewall || ufw !== undefined) && !isBuilt(seen);
      return [
        !!silent && [
          `could not tell what its firewall lets through: ${silent} failed, or did not answer within ${FIREWALL_SECONDS} s`,
          `see that \`${silent === "ufw" ? "ufw show added" : "firewall-cmd --list-all"}\` works there`,
          "uncertain",
        ],
        lacking.length > 0 && [
          `firewalld would reject the traffic of pods${now.length > 0 ? "" : " after a reboot"}`,
          `set firewall.open: true, or run \`firewall-cmd --permanent --zone=trusted ${sources}\` and \`firewall-cmd --reload\``,
        ],
        mayBlockTunnel &&
          needsOf(podNetworks?.known ?? []).includes("ipip") && [
            "could not tell whether its firewall lets IP-in-IP through, which Calico uses unless it is set to VXLAN",
            "allow IP protocol 4 between the nodes",
            "uncertain",
          ],
      ];
    },
  }),
};
