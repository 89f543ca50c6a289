import { Host } from "./host";
import { Network } from "./network";

// Boots a host again that has rebooted itself, with new namespaces and cgroups. supervise.sh runs it.

const [name = "", folder = "", operator = "", system = ""] = process.argv.slice(2);
void new Host(name, folder, new Network(operator)).restart(system);
