import { type Failure, parseReference, refusing, repositoryOf } from "../base";
import type { ClusterSpec, SignaturePolicy } from "../spec/schema/cluster";
import { type Lock, RELOCK } from "./lock";

// Which images travel with their signatures, and which must have one.

/** Docker Hub has several names, and none may escape a rule. */
const atHub = (name: string): string =>
  name.replace(/^(registry-1\.docker\.io|registry\.hub\.docker\.com)\//, "docker.io/");

export function isUnder(prefixes: string[], source: string): boolean {
  const name = atHub(`${repositoryOf(parseReference(source))}/`);
  return prefixes.some((prefix) => name.startsWith(atHub(`${prefix}/`)));
}

const needsSignature = (policy: SignaturePolicy, source: string): boolean =>
  policy.require.some(({ images }) => isUnder(images, source));

export function carriesAttachments(policy: SignaturePolicy, source: string): boolean {
  return needsSignature(policy, source) || (policy.carry && !isUnder(policy.except, source));
}

/** A mistyped name would otherwise turn the check off in silence. */
export function refuseIdleRules(policy: SignaturePolicy, plan: { source: string }[]): Failure[] {
  return policy.require.flatMap(({ images }, index) =>
    images
      .filter((prefix) => !plan.some(({ source }) => isUnder([prefix], source)))
      .flatMap((prefix) =>
        refusing(
          `signatures.require[${index}].images: ${prefix} matches no image`,
          "no image's full name, without its tag, is that or starts with it and a slash",
          "correct or remove it; `airlock plan` lists the full names",
        ),
      ),
  );
}

/** A signature covers the whole index. Airlock's own mirror takes one with platforms missing, and others may not. */
export function needsWholeIndexes({ mirror }: Pick<ClusterSpec, "mirror">): boolean {
  return mirror !== undefined && (mirror.url !== undefined || mirror.version.startsWith("2."));
}

/** For a lock that was made before the spec asked for signatures. */
export function refuseOlderLock(policy: SignaturePolicy, { images }: Pick<Lock, "images">, file: string): Failure[] {
  const lacking = images.filter(({ source, attachments, signedBy }) =>
    needsSignature(policy, source) ? !signedBy : carriesAttachments(policy, source) && !attachments,
  );
  if (lacking.length === 0) return [];
  const cause = `it was made without the signatures of ${lacking.map(({ source }) => source).join("\nand ")}`;
  return refusing(`the lock ${file} does not cover this spec`, cause, RELOCK);
}
