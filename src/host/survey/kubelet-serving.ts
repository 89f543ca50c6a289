import { KUBELET_PORT, sh } from "../../base";
import { CLUSTER_CA, KUBELET_CONFIG, KUBELET_EXTRA_FLAGS, KUBELET_FLAGS } from "../../files/places";
import type { Shell } from "../../ssh/shell";
import { type HostProbe, probe } from "./probe";

/** A link, which the kubelet moves at each renewal. The file holds the key too. */
export const SERVING_CERTIFICATE = "/var/lib/kubelet/pki/kubelet-server-current.pem";

/** A kubelet that asks the cluster for its serving certificate. */
export interface KubeletServing {
  /**
   * How a TLS handshake with it went, against the cluster's CA. A kubelet with no valid certificate ends the handshake,
   * and keeps asking for one.
   */
  handshake: "trusted" | "untrusted" | "no certificate" | "no answer";
  /** What the client said of it. */
  said: string;
  /** The certificates in its file. Absent if there is no file. */
  stored?: string;
}

const SETTINGS = [KUBELET_CONFIG, KUBELET_FLAGS, KUBELET_EXTRA_FLAGS];

/**
 * The node's files decide, and not the spec, since a patch or a flag may set this too, and a rollback may undo it.
 * The kubelet knows no passwords, so it turns this client away after the handshake, without asking the API.
 */
const SCRIPT = sh`if grep -Eqs '^serverTLSBootstrap: *true|--rotate-server-certificates(=true|[ "])' ${SETTINGS} &&
  ! grep -Eqs '^tlsCertFile: */|--tls-cert-file=|--rotate-server-certificates=false' ${SETTINGS}; then
  address=$(sed -n 's/.*--node-ip=\([0-9a-f.:]*\).*/\1/p' ${KUBELET_FLAGS})
  case $address in *:*) address="[$address]" ;; esac
  port=$(sed -n -e 's/^port: *\([1-9][0-9]*\).*/\1/p' -e 's/.*--port=\([0-9]*\).*/\1/p' ${SETTINGS} 2>/dev/null | tail -n 1)
  printf 'said '
  [ -z "$address" ] || timeout 5 kubectl --kubeconfig /dev/null --cache-dir /dev/null/none --request-timeout 3s --username none --password none \
    --certificate-authority ${CLUSTER_CA} --server "https://$address:\${port:-${KUBELET_PORT}}" get --raw /healthz 2>&1 | tr '\n' ' '
  echo
  [ ! -f ${SERVING_CERTIFICATE} ] || { echo stored; sed -n '/^-----BEGIN CERTIFICATE/,/^-----END CERTIFICATE/{/PRIVATE KEY/q;p;}' ${SERVING_CERTIFICATE}; }
fi`;

const HANDSHAKES: [RegExp, KubeletServing["handshake"]][] = [
  [/x509: /, "untrusted"],
  [/tls: internal error/, "no certificate"],
  [/^ok$|logged in|Unauthorized|provide credentials|Forbidden|Authorization error/, "trusted"],
];

function parse(text: string): KubeletServing | undefined {
  const [first = "", mark, ...pem] = text.split("\n");
  if (!/^said\b/.test(first)) return undefined;
  const said = first.slice("said".length).trim();
  const handshake = HANDSHAKES.find(([pattern]) => pattern.test(said))?.[1] ?? "no answer";
  return { handshake, said, ...(mark === "stored" && { stored: pem.join("\n") }) };
}

/** Undefined for a kubelet that signs its own certificate, or is given one. */
export const kubeletServing: HostProbe<KubeletServing | undefined> = probe("kubelet serving", SCRIPT, parse);

/** The same answer, without a whole survey. */
export async function askKubelet(connection: Shell): Promise<KubeletServing | undefined> {
  return parse((await connection.run("check its kubelet's serving certificate", SCRIPT)).trim());
}
