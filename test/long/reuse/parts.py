"""Builds a cluster from the separate components, through the generated SDK, and prints its kubeconfig."""

import json
import sys

import pulumi
import pulumi_airlock as airlock
from pulumi import automation

with open("spec.json", encoding="utf-8") as file:
    spec = json.load(file)


def program():
    node = spec["controlPlanes"][0]
    images = airlock.ImageSet(
        "images",
        kubernetes_version=spec["kubernetesVersion"],
        overrides=spec["images"].get("overrides"),
        bundle=spec["bundle"],
        lock=spec["lock"],
    )
    machines = airlock.NodeRuntimeConfig(
        "machines",
        images=images,
        nodes=[airlock.MachineArgs(name=node["name"], address=node["address"])],
        ssh=airlock.SshArgs(
            user="ops",
            private_key_file=spec["ssh"]["privateKeyFile"],
            known_hosts_file=spec["ssh"]["knownHostsFile"],
            sudo_password="never in the state",
        ),
        runtime=spec["runtime"],
        ignore_host_checks=[airlock.HostCheck.CLOCK, "disk"],
    )
    cluster = airlock.KubeadmControlPlane(
        "python",
        name="python",
        runtime=machines,
        nodes=[airlock.MemberArgs(name=node["name"])],
        kubelet=spec["kubelet"],
        kube_proxy=spec["kubeProxy"],
        patches=spec["patches"],
    )
    pulumi.export("kubeconfig", cluster.kubeconfig)


stack = automation.create_or_select_stack("site", project_name="python", program=program)
outputs = stack.up(on_output=lambda line: print(line, file=sys.stderr)).outputs
stack.preview(expect_no_changes=True)
assert outputs["kubeconfig"].secret
print(outputs["kubeconfig"].value)
