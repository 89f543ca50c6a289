import { join } from "node:path";
import { goPrograms, moduleFolder } from "./go";

// What a security audit brings to a cluster.

const KUBE_BENCH = { module: "github.com/aquasecurity/kube-bench", version: "0.16.0" };

/** The program, and the folder with its checks. */
export async function kubeBench() {
  const { module, version } = KUBE_BENCH;
  const built = await goPrograms({ name: "kube-bench", version, commands: [module] });
  return { program: join(built, "kube-bench"), checks: join(await moduleFolder(module, version), "cfg") };
}

const MOCKOIDC = "github.com/oauth2-proxy/mockoidc";
const ISSUER = `package main
import ("crypto/tls"; "log"; "os"; "${MOCKOIDC}")
func main() {
  pair, err := tls.LoadX509KeyPair(os.Args[2], os.Args[3])
  if err != nil { log.Fatal(err) }
  config := &tls.Config{Certificates: []tls.Certificate{pair}}
  listener, err := tls.Listen("tcp", os.Args[1], config)
  if err != nil { log.Fatal(err) }
  server, err := mockoidc.NewServer(nil)
  if err != nil { log.Fatal(err) }
  server.ClientID, server.ClientSecret = "kubernetes", "client-secret"
  if err := server.Start(listener, config); err != nil { log.Fatal(err) }
  select {}
}
`;

/** `issuer ADDRESS:PORT CERTIFICATE KEY` serves OpenID Connect under /oidc, and logs its one user in with no password. */
export async function builtIssuer() {
  const version = "0.0.0-20261103160011-e06ed0b7cb7f";
  return join(await goPrograms({ name: "issuer", version, commands: [MOCKOIDC], main: ISSUER }), "issuer");
}
