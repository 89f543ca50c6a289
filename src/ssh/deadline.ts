/** Waits for `work`, which goes on if the time runs out. `discard` gets what it gives after that. */
export function within<T>(
  seconds: number,
  work: Promise<T>,
  failure: () => Error,
  discard?: (late: T) => void,
): Promise<T> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => {
      reject(failure());
      work.then(discard, () => {});
    }, seconds * 1000);
    work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}
