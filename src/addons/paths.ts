import { isTree, valueAt } from "../base";
import type { Path } from "../spec/problems";

export const valueAtPath = (holder: unknown, path: Path): unknown =>
  path.reduce((inner, step) => (Array.isArray(inner) ? inner[Number(step)] : valueAt(inner, [`${step}`])), holder);

export function withValueAt(holder: unknown, [step, ...rest]: Path, value: unknown): unknown {
  if (step === undefined) return value;
  if (Array.isArray(holder)) return holder.with(Number(step), withValueAt(holder[Number(step)], rest, value));
  const tree = isTree(holder) ? holder : {};
  return { ...tree, [step]: withValueAt(tree[step], rest, value) };
}
