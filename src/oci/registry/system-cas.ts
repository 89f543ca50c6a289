import { statSync } from "node:fs";
import { createSecureContext, type SecureContext } from "node:tls";
import { Failure, memo, orUndefined, readCa } from "../../base";

/** Where Debian, RHEL, SUSE and Alpine keep the CAs that the machine trusts. */
const SYSTEM_BUNDLES = [
  "/etc/ssl/certs/ca-certificates.crt",
  "/etc/pki/tls/certs/ca-bundle.crt",
  "/etc/ssl/ca-bundle.pem",
  "/etc/ssl/cert.pem",
];

/** Container images often set the variables to a file that is empty or absent. */
const hasContent = (file?: string): file is string => Boolean(file && orUndefined(() => statSync(file).size));

/** Parsing a bundle is slow. */
const contexts = new Map<string, SecureContext>();

/** Node's own CAs, and those that Docker and Helm trust on this machine. */
export function withSystemCas(): SecureContext {
  const { SSL_CERT_FILE, NODE_EXTRA_CA_CERTS } = process.env;
  const files = Object.entries({
    SSL_CERT_FILE: SSL_CERT_FILE || SYSTEM_BUNDLES.find(hasContent),
    NODE_EXTRA_CA_CERTS,
  });
  return memo(contexts, files.join(), () => {
    const trust = createSecureContext();
    // The option `ca` would replace Node's own, and those of its flag --use-system-ca.
    for (const [name, file] of files) {
      try {
        if (hasContent(file)) trust.context.addCACert(readCa(file, name));
      } catch (error) {
        if (!(error instanceof Failure)) throw error;
        // The variable may be meant for another program, and the download may not need it.
        process.stderr.write(`warning: ${name}: ${error.summary}; going on without it\n`);
      }
    }
    return trust;
  });
}
