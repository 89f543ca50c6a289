/** An error for the user: what failed and where, why, and what to do. It is shown without a stack trace. */
export class Failure extends Error {
  constructor(
    readonly what: string,
    readonly reason?: string,
    readonly fix?: string,
  ) {
    const field = (label: string, text?: string): string =>
      text ? `\n  ${label.padEnd(7)}${text.trim().replaceAll("\n", `\n${" ".repeat(9)}`)}` : "";
    super(`${what}${field("cause:", reason)}${field("fix:", fix)}`);
  }

  /** On one line, to be the cause of another. */
  get summary(): string {
    return this.reason ? `${this.what}: ${this.reason}` : this.what;
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function codeOf(error: unknown): string | undefined {
  const code = (error as { code?: unknown } | undefined)?.code;
  return typeof code === "string" ? code : undefined;
}

/** Refuses stored data that a later release wrote, since a guess at its meaning could lose something. */
export function requireFormat(what: string, found: unknown, supported: number): void {
  if (found === supported) return;
  throw new Failure(
    `cannot read ${what}`,
    `it has format ${JSON.stringify(found)}, and this release of Airlock reads format ${supported}`,
    "use the release of pulumi-airlock that wrote it, or a later one",
  );
}

/** A check returns a list of failures, so that a run can report them all at once. This is a list of one. */
export const refusing = (what: string, cause?: string, fix?: string): Failure[] => [new Failure(what, cause, fix)];

/** Throws one failure that lists all of them, without duplicates. */
export function failIfAny(failures: Failure[]): void {
  if (failures.length > 0) throw new Failure([...new Set(failures.map(({ message }) => message))].join("\n"));
}

/** The end of what a program printed, as the cause of a failure. */
export function lastLines(text: string, count: number): string {
  return text
    .trim()
    .split("\n")
    .slice(-count)
    .map((line) => line.slice(0, 600))
    .join("\n");
}

/** Returns undefined if `read` throws. Use it for untrusted text, where a parser's error could quote a secret. */
export function orUndefined<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch {
    return undefined;
  }
}

export const jsonIn = (text: string = ""): unknown => orUndefined(() => JSON.parse(text));

/** For a promise's `catch`. Errors that are not of `type` are rethrown. */
export function catching<E, T>(type: new (...args: never[]) => E, handle: (error: E) => T): (error: unknown) => T {
  return (error) => {
    if (error instanceof type) return handle(error);
    throw error;
  };
}

export const onFailure = <T>(handle: (failure: Failure) => T): ((error: unknown) => T) => catching(Failure, handle);
