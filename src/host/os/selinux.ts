import { sh, wordsIn } from "../../base";
import { HAS_POLICY_MODULE, RUNTIME_DOMAIN } from "../../render/selinux";
import { probe } from "../survey/probe";

/** Writing a context to that file asks the loaded policy whether it is valid, and changes nothing. */
export const SELINUX = sh`line=; read -r line < /sys/fs/selinux/enforce; echo "$line"
[ -z "$line" ] || {
  ! printf system_u:system_r:container_t:s0 > /sys/fs/selinux/context || echo policy
  ! printf system_u:system_r:${RUNTIME_DOMAIN}:s0 > /sys/fs/selinux/context || ${HAS_POLICY_MODULE} || echo runtime
  ! grep -qi '^SELINUX=enforcing' /etc/selinux/config || echo boot
}`;

/** Nothing where SELinux is off. With `confinesRuntime`, the policy needs Airlock's module and lacks it. */
export const selinuxState = probe("selinux", SELINUX, (text) => {
  const said = wordsIn(text);
  if (said.length === 0) return undefined;
  return {
    enforcing: said[0] === "1",
    enforcingAtBoot: said.includes("boot"),
    knowsContainers: said.includes("policy"),
    confinesRuntime: said.includes("runtime"),
  };
});
