import { X509Certificate } from "node:crypto";
import { cached } from "./cache";
import { orUndefined } from "./failure";

/** The first certificate in some PEM. Undefined if there is none, or it is damaged. */
export const certificateIn = cached((text): X509Certificate | undefined =>
  orUndefined(() => new X509Certificate(text)),
);
