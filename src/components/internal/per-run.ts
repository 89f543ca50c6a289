import { getMonitor, getStackResource } from "./sdk";

const THIS_PROCESS = {};

/** Components for other languages have no stack resource, and a process that lasts for one run. */
function currentRun(): object {
  const monitor = getMonitor();
  return monitor && "mocks" in monitor ? monitor : (getStackResource() ?? THIS_PROCESS);
}

/** A value that is made once for each run of a program. Under the Automation API, one process has many runs. */
export function perRun<T>(make: () => T): () => T {
  const values = new WeakMap<object, T>();
  return () => {
    const run = currentRun();
    if (!values.has(run)) values.set(run, make());
    return values.get(run) as T;
  };
}
