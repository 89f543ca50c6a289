import { spawn } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { credentials } from "@grpc/grpc-js";
import { ResourceProviderClient } from "@pulumi/pulumi/proto/provider_grpc_pb";
import type { ConstructRequest, ConstructResponse } from "@pulumi/pulumi/proto/provider_pb";
import { Failure } from "../base";

export const readSchema = (): string => readFileSync(join(__dirname, "../../schema/pulumi.json"), "utf8");

async function startHost(engineAddress: string): Promise<ResourceProviderClient> {
  const script = join(__dirname, "component-host.js");
  const child = spawn(process.execPath, [script, engineAddress], { stdio: ["pipe", "pipe", "inherit"] });
  const lines = createInterface(child.stdout);
  const [port] = await Promise.race([once(lines, "line"), once(lines, "close")]);
  if (!port) throw new Failure("Airlock's components did not start", undefined, "run `npm install` in this project");
  return new ResourceProviderClient(`127.0.0.1:${port}`, credentials.createInsecure(), {
    "grpc.max_receive_message_length": -1,
    "grpc.enable_http_proxy": 0,
  });
}

/** Hands each request to one other process, which only a program in another language needs. */
export function constructorFor(engineAddress: string): (request: ConstructRequest) => Promise<ConstructResponse> {
  let host: Promise<ResourceProviderClient> | undefined;
  return async (request) => {
    host ??= startHost(engineAddress);
    const client = await host;
    return new Promise((resolve, reject) =>
      client.construct(request, (error, response) => (error ? reject(new Failure(error.details)) : resolve(response))),
    );
  };
}
