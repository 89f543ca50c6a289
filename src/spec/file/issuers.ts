import { fieldOf, hasUnknown, ifKnown, omit, rebasePath } from "../../base";
import type { Problem } from "../problems";
import type { ClusterOptions } from "../schema/cluster";
import { problemsReading, readAuthorities } from "./os";

// The CA files of OIDC issuers, on the machine that runs Pulumi.

type ApiServer = ClusterOptions["apiServer"];
type Issuer = NonNullable<ApiServer["authentication"]>["jwt"][number]["issuer"];

function withIssuers(apiServer: ApiServer, change: (issuer: Issuer, file: string) => Issuer): ApiServer {
  const authentication = fieldOf(apiServer, "authentication");
  if (!authentication || hasUnknown(authentication)) return apiServer;
  const jwt = authentication.jwt.map((each) => {
    const file = each.issuer.certificateAuthorityFile;
    return file ? { ...each, issuer: change(each.issuer, file) } : each;
  });
  return { ...apiServer, authentication: { ...authentication, jwt } };
}

export const rebaseIssuers = (apiServer: ApiServer, folder: string): ApiServer =>
  withIssuers(apiServer, (issuer, file) => ({ ...issuer, certificateAuthorityFile: rebasePath(file, folder) }));

const read = (file: string): string => readAuthorities(file, "certificateAuthorityFile").join("");

export const readIssuers = (apiServer: ApiServer): ApiServer =>
  withIssuers(apiServer, (issuer, file) => ({
    ...omit(issuer, "certificateAuthorityFile"),
    certificateAuthority: ifKnown(file, () => read(file)),
  }));

export function checkIssuerFiles({ apiServer }: ClusterOptions): Problem[] {
  const authentication = fieldOf(apiServer, "authentication");
  return (!authentication || hasUnknown(authentication) ? [] : authentication.jwt).flatMap(({ issuer }, index) => {
    const file = issuer.certificateAuthorityFile;
    const path = ["apiServer", "authentication", "jwt", index, "issuer", "certificateAuthorityFile"];
    return problemsReading(path, [], () => file && read(file));
  });
}
