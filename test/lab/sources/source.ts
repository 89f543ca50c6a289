import { onPath } from "../command";

export type Source = "official" | "packages";

/** Decides where programs come from, without asking the network. */
export function chooseSource(asked = process.env.AIRLOCK_LAB_SOURCE): Source {
  if (!asked) return onPath("micromamba") && onPath("go") ? "packages" : "official";
  if (asked === "official" || asked === "packages") return asked;
  throw new Error(`the lab's source is "official" or "packages", not "${asked}"`);
}
