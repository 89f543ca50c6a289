import { existsSync } from "node:fs";
import { must, run } from "../command";
import { identify, kill } from "./process-id";

const firstOctet = { cp: 10, w: 20 };
const lastNumber = { cp: 9, w: 230 };

function octetOf(host: string): number {
  if (host === "mirror") return 5;
  if (host === "mirror2") return 6;
  const [, role, number] = /^(cp|w)([1-9]\d*)$/.exec(host) ?? [];
  if ((role === "cp" || role === "w") && Number(number) <= lastNumber[role]) return firstOctet[role] + Number(number);
  throw new Error(`a lab host is named mirror, mirror2, cp1 to cp9 or w1 to w230, not "${host}"`);
}

export const addressOf = (host: string) => `10.77.0.${octetOf(host)}`;
/** No host has it. */
export const freeAddress = "10.77.0.10";
/** In a second range on the same link, to which hosts can be moved. */
export const siteAddress = (octet: number) => `10.79.0.${octet}`;
/** On the inner network, which the operator side cannot reach. */
export const innerAddresses = (host: string) => ({ v4: `10.78.0.${octetOf(host)}`, v6: `fd78::${octetOf(host)}` });

// Fixed, so that a neighbour's ARP cache is still right after a power cut.
const macOf = (octet: number) => `02:00:0a:4d:00:${octet.toString(16).padStart(2, "0")}`;
export const macOfHost = (host: string) => macOf(octetOf(host));
const pathOf = (namespace: string) => `/run/netns/${namespace}`;
const configure = (namespace: string, commands: string[]) =>
  must(["ip", "-netns", namespace, "-batch", "-"], { input: `${commands.join("\n")}\n` });

/** Prefixes a command so that it runs in a network namespace, keeping its process id. */
export const inside = (namespace: string, argv: string[]) => ["nsenter", `--net=${pathOf(namespace)}`, "--", ...argv];

export const namespaceExists = (namespace: string) => existsSync(pathOf(namespace));

/** One lab's bridge. It lies in the operator's namespace, which has no other link and no default route. */
export class Network {
  constructor(readonly operator: string) {}

  namespaceOf(host: string): string {
    return `${this.operator}.${host}`;
  }

  async create(): Promise<void> {
    await must(["ip", "netns", "add", this.operator]);
    await configure(this.operator, [
      "link set lo up",
      `link add lab0 address ${macOf(1)} type bridge`,
      "address add 10.77.0.1/24 dev lab0",
      `address add ${siteAddress(1)}/24 dev lab0`,
      "link set lab0 up",
      "link add lab1 up type bridge",
    ]);
  }

  async plug(host: string): Promise<void> {
    const namespace = this.namespaceOf(host);
    await must(["ip", "netns", "add", namespace]);
    await configure(this.operator, [
      `link add to-${host} type veth peer name eth0 address ${macOf(octetOf(host))} netns ${namespace}`,
      `link set to-${host} master lab0 up`,
    ]);
    await configure(namespace, ["link set lo up", `address add ${addressOf(host)}/24 dev eth0`, "link set eth0 up"]);
  }

  async setAddress(host: string, address: string): Promise<void> {
    await must(["ip", "-netns", this.namespaceOf(host), "-4", "address", "flush", "dev", "eth0"]);
    await configure(this.namespaceOf(host), [`address add ${address}/24 dev eth0`]);
  }

  /** Gives the name of a device for a virtual machine. It stays for as long as the lab does. */
  async plugTap(host: string): Promise<string> {
    const tap = `to-${host}`;
    if ((await run(["ip", "-netns", this.operator, "link", "show", tap])).code !== 0)
      await configure(this.operator, [`tuntap add ${tap} mode tap`, `link set ${tap} master lab0 up`]);
    return tap;
  }

  async plugInner(host: string): Promise<void> {
    const [namespace, { v4, v6 }] = [this.namespaceOf(host), innerAddresses(host)];
    await configure(this.operator, [
      `link add in-${host} type veth peer name eth1 netns ${namespace}`,
      `link set in-${host} master lab1 up`,
    ]);
    await configure(namespace, [
      `address add ${v4}/24 dev eth1`,
      `address add ${v6}/64 dev eth1 nodad`,
      "link set eth1 up",
    ]);
  }

  async unplug(host: string): Promise<void> {
    if (!namespaceExists(this.namespaceOf(host))) return;
    // The kernel frees a namespace in its own time, and the link's name is needed again at once.
    for (const link of ["to", "in"]) await run(["ip", "-netns", this.operator, "link", "delete", `${link}-${host}`]);
    await must(["ip", "netns", "delete", this.namespaceOf(host)]);
  }

  async remove(): Promise<void> {
    if (!namespaceExists(this.operator)) return;
    // Only commands started through the lab are in this namespace.
    const ids = (await must(["ip", "netns", "pids", this.operator])).split("\n").filter(Boolean).map(Number);
    for (const id of ids) if (id !== process.pid) kill(identify(id));
    await must(["ip", "netns", "delete", this.operator]);
  }
}
