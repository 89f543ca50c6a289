import { type Document, isPair, isScalar, isSeq, visit } from "yaml";
import type { Path, Problem } from "../problems";

// cluster.yaml is YAML 1.2. Helm and kubectl read YAML 1.1, so a value that is copied from their files could change its meaning.

/** What is under these keys goes to another program, so no schema would notice a wrong type. */
const PASSED_ON = new Set<unknown>(["values", "patch", "policy", "settings", "kubelet", "kubeProxy", "webhook"]);

function faultIn(written: string, value: unknown, path: Path): string | undefined {
  const quoted = `"${written}"`;
  if (typeof value === "string") {
    if (!path.slice(0, -1).some((step) => PASSED_ON.has(step))) return undefined;
    if (/^(y|Y|yes|Yes|YES|on|On|ON|n|N|no|No|NO|off|Off|OFF)$/.test(written))
      return `${written} is text here, but a boolean to Helm and kubectl; write ${/^(y|on)/i.test(written)}, or ${quoted} for the text`;
    const isNumber = /^[-+]?([1-9]\d*(_\d+)+|0b[01]+)$/.test(written);
    const number = Number(written.replaceAll("_", ""));
    return isNumber
      ? `${written} is text here, but a number to Helm and kubectl; write ${number}, or ${quoted} for the text`
      : undefined;
  }
  if (typeof value !== "number") return undefined;
  if (/^[-+]?0\d+$/.test(written) && Math.abs(value) > 7) {
    const octal = /^0[0-7]+$/.test(written) ? `0o${written.slice(1)} for the octal number, ` : "";
    return `${written} can be read in several ways; write ${octal}${value} for the decimal number, or ${quoted} for the text`;
  }
  // A ratio such as 1.0 or 0.50 loses nothing.
  if (/(cpu|memory|ratio|factor|weight|percent|percentage|rate|threshold|multiplier)$/i.test(`${path.at(-1)}`))
    return undefined;
  const isVersion = /^[1-9]\d*\.\d+0$/.test(written) || /(tag|version|release|revision)s?$/i.test(`${path.at(-1)}`);
  const losesDigits = /^\d+$/.test(written) && !Number.isSafeInteger(value);
  return (isVersion || losesDigits) && String(value) !== written
    ? `${written} would become the number ${value}; write ${quoted} for the text, or ${value}`
    : undefined;
}

/** Unquoted values that would not mean what they seem to. */
export function ambiguousScalars(document: Document): Problem[] {
  const problems: Problem[] = [];
  visit(document, {
    Scalar(role, node, ancestors) {
      if (role === "key" || node.type !== "PLAIN" || node.tag) return;
      const path = ancestors.flatMap((each, index): Path => {
        if (isPair(each)) return [String(isScalar(each.key) ? each.key.value : each.key)];
        if (!isSeq(each)) return [];
        return [index === ancestors.length - 1 ? Number(role) : each.items.indexOf(ancestors[index + 1])];
      });
      const message = faultIn(node.source ?? "", node.value, path);
      if (!message) return;
      const isSecret = /pass|secret|token|key$/i.test(`${path.at(-1)}`);
      problems.push({ path, message: isSecret ? "would not be read as it is written; put it in quotes" : message });
    },
  });
  return problems;
}
