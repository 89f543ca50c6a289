import { fingerprint, hasUnknown, isUnknown, omit, type Secrets, sortedBy, type Tree, valueAt } from "../../base";
import type { MaskSet } from "../../host/reviewer/masks";
import { type Mask, Masker } from "../../masking/masker";
import { ruleOf, ruleOfPath } from "../../masking/rules";
import type { OsSettings } from "../../spec/file/os";
import type { Inputs } from "../resource-type";
import { TYPES } from "../tokens";
import { derivationOf, derivedMasks } from "./derived";

/** The inputs below which a user may put any text, and those that Airlock fills with a secret. */
const FREE_TEXT =
  /(^|\.)(kubelets?|kubeletArgs|patch|extraArgs|policy|authentication|authorization|admission|kubeProxy|pull|passwordHashes|sysctls)\.|(^|\.)(content|base64|secretKey|privateKey|formerLogin|corefile|proxy\.url)$/;
/** A file that is wholly secret is masked by its digest, and may be too large for a rule. */
const IN_SECRET_FILE = /(^|\.)(privateKey|apiServer\.files\.\d+\.content)$/;
/** These hold a fingerprint that another resource derives. */
const FINGERPRINTS = ["generation", "key"];

/** A certificate or a public key is marked as a secret if it was read with `!file`, and is none. */
export const isPublic = (text: string): boolean =>
  /^(\s*-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----)+\s*$|^(ssh|ecdsa|sk)-[\w@.-]+ AAAA/.test(text);

export interface MaskedInputs<I> {
  /** Its `access` is as it was. */
  masked: I;
  /** Absent if the resource has no machine, or its inputs are not known yet. */
  masks?: MaskSet;
}

/** Masks the inputs of a stack's resources. Give it those of a resource before those of its dependents. */
export class StackMasks {
  private readonly masker: Masker;
  private readonly fingerprints = new Map<string, string>();

  constructor(
    key: string,
    private readonly secrets: Secrets,
  ) {
    this.masker = new Masker(key);
  }

  get keyId(): string {
    return this.masker.id;
  }

  apply<I extends Inputs>(type: string, inputs: I): MaskedInputs<I> {
    const derivation = derivationOf(type);
    const wanted = omit(inputs as unknown as Tree, "access", ...FINGERPRINTS);
    // The first control plane starts with its own kubelet settings.
    const kubelets = type === TYPES.cluster ? valueAt(inputs.access, ["kubelets"]) : undefined;
    const secret = new Set(this.secrets.within([wanted, kubelets]).filter((text) => !isPublic(text)));
    const inFiles = new Set<string>();
    const { masked: plain, masks: own } = this.masker.mask(
      { ...wanted, kubelets },
      {
        isSecret: (text) => secret.has(text),
        isFreeText(path) {
          const place = path.join(".");
          const isOsSecret = path[0] === "os" && valueAt(wanted, [...path.slice(0, -1), "secret"]) === true;
          if (isOsSecret || IN_SECRET_FILE.test(place)) inFiles.add(String(leafAt(wanted, path)).trim());
          return FREE_TEXT.test(place) || (type === TYPES.nodeRuntime && path[0] === "settings");
        },
      },
    );
    const masked = { ...inputs, ...omit(plain, "kubelets"), ...this.maskedFingerprints(inputs) };
    if (!derivation || hasUnknown(wanted)) return { masked };
    const derived = derivedMasks(derivation, inputs as Tree, masked as Tree);
    for (const { text, masked: shown } of derived) this.fingerprints.set(text, shown);
    const all = [
      ...own.filter(({ text }) => !inFiles.has(text)),
      ...derived.filter((each) => each.text !== each.masked),
    ];
    const files = Object.entries((inputs as { os?: OsSettings }).os?.files ?? {});
    return {
      masked,
      masks: this.setOf(
        all,
        files.map(([path, { secret }]) => ruleOfPath(path, secret === true)),
      ),
    };
  }

  private maskedFingerprints(inputs: object): Tree {
    const present = Object.entries(inputs).filter(([key, text]) => FINGERPRINTS.includes(key) && !isUnknown(text));
    return Object.fromEntries(
      present.map(([key, text]) => [key, this.fingerprints.get(text) ?? this.masker.placeholder(text)]),
    );
  }

  private setOf(masks: Mask[], more: string[]): MaskSet {
    const rules = sortedBy(new Set([...masks.map(ruleOf), ...more]), (rule) => rule);
    return { id: this.masker.placeholder(fingerprint(rules)).slice(-16), keyId: this.keyId, rules };
  }
}

const leafAt = (data: unknown, path: string[]): unknown => path.reduce((inner, key) => (inner as Tree)?.[key], data);
