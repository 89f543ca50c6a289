import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "yaml";
import { isText } from "../../src/files/managed";
import { unpack } from "../../src/provider/packing";
import { renderGeneration, renderRuntime, SYSCTLS } from "../../src/render/runtime";
import type { Lab } from "../lab/lab";
import { pythonWith } from "../lab/sources/conda";
import { MANY, stackOf } from "./fleet";
import { numbered, QUICK_SSH, sshOptions } from "./site";

const VERSION = "2.18.6";

/** The text files, units and sysctls of the stack. Ansible is spared the programs and the images, which Airlock checks too. */
async function tasksFor(lab: Lab) {
  const exported = await lab.must(["pulumi", "stack", "export", "--show-secrets"], { env: stackOf(lab, MANY) });
  const { deployment } = JSON.parse(exported, (_, value) => (value?.plaintext ? JSON.parse(value.plaintext) : value));
  const { inputs: stored } = deployment.resources.find(({ type }) => type.endsWith(":NodeRuntime"));
  const inputs = unpack(stored) as never;
  const { files, units } = renderRuntime(inputs, renderGeneration(inputs));
  const copies = files.filter(isText).map(({ path, text, mode }, index) => {
    const src = join(lab.home, `file-${index}`);
    writeFileSync(src, text);
    return { copy: { src, dest: path, mode: `0${mode}`, owner: "root" } };
  });
  const sysctls = {
    command: { argv: ["sysctl", "-n", ...Object.keys(SYSCTLS)] },
    check_mode: false,
    register: "found",
    changed_when: `found.stdout_lines != ${JSON.stringify(Object.values(SYSCTLS))}`,
  };
  return [...copies, ...units.map((name) => ({ systemd_service: { name, state: "started", enabled: true } })), sysctls];
}

/** Gives a function that runs `ansible-playbook --check --diff`, and fails unless that finds every host clean. */
export async function ansibleCheck(lab: Lab): Promise<() => Promise<void>> {
  const python = await pythonWith(`ansible-${VERSION}`, [`ansible-core==${VERSION}`]);
  const tasks = await tasksFor(lab);
  const playbook = join(lab.home, "playbook.yaml");
  writeFileSync(playbook, stringify([{ hosts: "all", become: true, gather_facts: false, tasks }]));
  const hosts = numbered("w", MANY).map((host) => `${lab.address(host)},`);
  const lasting = ["-o", "ControlMaster=auto", "-o", "ControlPersist=600"];
  const env = {
    LC_ALL: "C.UTF-8",
    ANSIBLE_FORKS: "25",
    ANSIBLE_PIPELINING: "true",
    ANSIBLE_PYTHON_INTERPRETER: "/usr/bin/python3",
    ANSIBLE_SSH_ARGS: [...sshOptions(lab), ...QUICK_SSH, ...lasting].join(" "),
    ANSIBLE_INTERNAL_POLL_INTERVAL: "0.02",
    ANSIBLE_TIMEOUT: "120",
  };
  return async () => {
    const argv = [python, "-m", "ansible", "playbook", "--check", "--diff", "-i", hosts.join(""), playbook];
    const output = await lab.must(argv, { env });
    const clean = output.match(new RegExp(`ok=${tasks.length} +changed=0 +unreachable=0 +failed=0`, "g"));
    if (clean?.length !== MANY) throw new Error(`Ansible did not find every host clean:\n${output.slice(-4000)}`);
  };
}
