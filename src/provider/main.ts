import { Server, ServerCredentials } from "@grpc/grpc-js";
import { ResourceProviderService } from "@pulumi/pulumi/proto/provider_grpc_pb";
import { limitHeapGrowth } from "../base/heap";
import { optionsIn } from "../run/environment";
import { Run } from "../run/run";
import { providerService } from "./service";

const MAX_MESSAGE_BYTES = 400 * 2 ** 20;

/** Serves the provider as Pulumi's engine expects: it passes its own address, and reads our port from standard output. */
export function main(args: string[]): void {
  const engine = args.findLast((argument) => /^[^-\s]\S*:\d+$/.test(argument));
  if (!engine) {
    process.stderr.write("This is the Pulumi plugin of Airlock. Pulumi starts it; for the command, run airlock.\n");
    process.exit(1);
  }
  const run = new Run(optionsIn(process.env));
  const server = new Server({ "grpc.max_receive_message_length": MAX_MESSAGE_BYTES });
  server.addService(ResourceProviderService, providerService(engine, run));
  server.bindAsync("127.0.0.1:0", ServerCredentials.createInsecure(), (error, port) => {
    if (error) throw error;
    process.stdout.write(`${port}\n`);
    limitHeapGrowth();
  });

  // On Ctrl-C the engine sends Cancel, and still wants the replies.
  process.on("SIGINT", () => {});
  // An engine that was killed must not leave a process that goes on changing machines.
  const parent = process.ppid;
  setInterval(() => {
    try {
      process.kill(parent, 0);
    } catch {
      process.exit(1);
    }
  }, 1000).unref();
}
