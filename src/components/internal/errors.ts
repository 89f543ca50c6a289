import { Failure } from "../../base";
import { type Resource, ResourceError, RunError } from "./sdk";

/**
 * One failure rejects many promises, the SDK's own among them, and Pulumi reports it from the first that has no handler.
 * Node warns of each that gets a handler later, unless something listens. Other errors keep their warning.
 */
function onLateHandler(promise: Promise<unknown>): void {
  promise.catch((error: unknown) => {
    if (RunError.isInstance(error) || ResourceError.isInstance(error)) return;
    if (process.listenerCount("rejectionHandled") === 1)
      process.emitWarning("Promise rejection was handled asynchronously", "PromiseRejectionHandledWarning");
  });
}

/** Restates a `Failure` as an error that Pulumi prints plainly. Any other error is a bug, and keeps its trace. */
export function asPulumiError(error: unknown, redact: (text: string) => string, resource?: Resource): unknown {
  if (!(error instanceof Failure)) return error;
  process.off("rejectionHandled", onLateHandler).on("rejectionHandled", onLateHandler);
  const message = redact(error.message);
  const plain = resource ? new ResourceError(message, resource, true) : new RunError(message);
  // The SDK's handler takes many seconds to format a stack that it then does not show.
  plain.stack = message;
  return plain;
}
