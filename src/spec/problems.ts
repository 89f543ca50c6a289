import { Failure, orUndefined } from "../base";

export type Path = readonly (string | number)[];

export interface Problem {
  path: Path;
  message: string;
}

/** Writes a path as both people and Pulumi's property paths do: `workers[0].labels["a.b/c"]`. */
export function formatPath(path: Path): string {
  const parts = path.map((part, index) => {
    if (typeof part === "number") return `[${part}]`;
    if (!/^[A-Za-z_][\w-]*$/.test(part)) return `[${JSON.stringify(part)}]`;
    return index === 0 ? part : `.${part}`;
  });
  return parts.join("");
}

/** Reads what `formatPath` writes, and `*` as a key or an index. */
export function parsePath(text: string): Path | undefined {
  const steps = [...`.${text}`.replace(/^\.\[/, "[").matchAll(/\.([^.[\]"]+)|\[(\d+|\*|"(?:[^"\\]|\\.)*")\]|(.)/gs)];
  if (steps.some((step) => step[3] !== undefined)) return undefined;
  return orUndefined(() =>
    steps.map(([, key, index = ""]) => key ?? (index === "*" ? index : (JSON.parse(index) as string | number))),
  );
}

export function under(prefix: Path, problems: Problem[]): Problem[] {
  return problems.map(({ path, message }) => ({ path: [...prefix, ...path], message }));
}

const MOST_LISTED = 100;

export class SpecFailure extends Failure {
  constructor(
    place: string,
    readonly problems: Problem[],
    lineOf: (path: Path) => number | undefined = () => undefined,
  ) {
    const lines = problems.slice(0, MOST_LISTED).map(({ path, message }) => {
      const line = lineOf(path);
      return `  ${formatPath(path) || "(top level)"}${line ? ` (line ${line})` : ""}: ${message}`;
    });
    if (problems.length > MOST_LISTED) lines.push(`  and ${problems.length - MOST_LISTED} more`);
    super(`${place} has ${problems.length === 1 ? "a problem" : `${problems.length} problems`}:\n${lines.join("\n")}`);
  }
}

/** A node, with the place where the user wrote it. */
export interface Placed {
  path: Path;
  name?: string;
  address?: string;
  secondAddress?: string;
}
