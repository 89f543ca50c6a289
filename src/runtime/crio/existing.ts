import type { FoundFiles } from "../../files/found";
import type { RuntimeProblem } from "../driver";

/** Airlock's drop-in is read last, and would hide these. */
export function crioProblems(files: FoundFiles): RuntimeProblem[] {
  const fixes = {
    pinned_images: "move the list to runtime.settings",
    global_auth_file: "move those credentials to /var/lib/kubelet/config.json or to image pull secrets",
  };
  return [...files].flatMap(([path, { text = "" }]) =>
    Object.entries(path.startsWith("/etc/crio/") ? fixes : {})
      .filter(([key]) => new RegExp(`^\\s*${key}\\s*=(?!\\s*(""|\\[\\s*\\]))`, "m").test(text))
      .map(([key, fix]): RuntimeProblem => [`${path} sets ${key}, which Airlock sets too`, fix]),
  );
}
