import { Failure } from "../spec/failure";
import { type Resource, ResourceError, RunError } from "./sdk";

/** Restates a `Failure` as an error that Pulumi prints plainly. Any other error is a fault, and keeps its trace. */
export function forPulumi(error: unknown, redact: (text: string) => string, resource?: Resource): unknown {
  if (!(error instanceof Failure)) return error;
  const message = redact(error.message);
  const plain = resource ? new ResourceError(message, resource, true) : new RunError(message);
  // The SDK's handler takes many seconds to format a stack that it then does not show.
  plain.stack = message;
  return plain;
}
