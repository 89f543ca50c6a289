import { createServer, type IncomingMessage, type RequestListener, request, type ServerResponse } from "node:http";
import { type AddressInfo, connect } from "node:net";
import { onTestFinished } from "vitest";
import { startRegistry } from "../lab/programs";

async function listen(server: ReturnType<typeof createServer>): Promise<string> {
  await new Promise<void>((listening) => server.listen(0, "127.0.0.1", listening));
  onTestFinished(() => void server.close().closeAllConnections());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

/** Serves on loopback until the test ends, and gives the server's URL. */
export function serve(listener: RequestListener): Promise<string> {
  return listen(createServer(listener));
}

/** A real registry that lasts until the test ends. */
export async function registry(options?: Parameters<typeof startRegistry>[0]): Promise<string> {
  const { url, stop } = await startRegistry(options);
  onTestFinished(stop);
  return url;
}

/** Answers a request itself and says so, or gives the number of the reply's bytes after which the link breaks. */
export type Fault = (asked: IncomingMessage, reply: ServerResponse) => unknown;

/** Stands before a real server, to count its requests and to show faults that it cannot be made to show. */
export async function before(target: string) {
  const link = { url: "", seen: [] as string[], fault: undefined as Fault | undefined };
  link.url = await serve(async (asked, reply) => {
    link.seen.push(`${asked.method} ${asked.url} ${asked.headers.range ?? ""}`.trim());
    const outcome = await link.fault?.(asked, reply);
    if (outcome && typeof outcome !== "number") return;
    const onward = request(`${target}${asked.url}`, { method: asked.method, headers: asked.headers }, (answer) => {
      reply.writeHead(answer.statusCode ?? 502, answer.headers);
      if (typeof outcome !== "number") return void answer.pipe(reply);
      answer.toArray().then((parts) => reply.write(Buffer.concat(parts).subarray(0, outcome), () => reply.destroy()));
    });
    asked.pipe(onward.on("error", () => reply.destroy()));
  });
  return link;
}

/** An HTTP proxy that takes every name for this machine. It lists the hosts that it was asked for. */
export async function proxy() {
  const asked: string[] = [];
  const server = createServer((incoming, reply) => {
    const { host, port, pathname, search } = new URL(incoming.url ?? "");
    asked.push(host);
    const options = { method: incoming.method, headers: incoming.headers };
    incoming.pipe(
      request(`http://127.0.0.1:${port}${pathname}${search}`, options, (answer) =>
        answer.pipe(reply.writeHead(answer.statusCode ?? 502, answer.headers)),
      ),
    );
  });
  server.on("connect", ({ url = "" }, socket) => {
    asked.push(url);
    const onward = connect(Number(url.split(":")[1]), "127.0.0.1", () => socket.write("HTTP/1.1 200 OK\r\n\r\n"));
    socket
      .on("error", () => {})
      .pipe(onward.on("error", () => {}))
      .pipe(socket);
  });
  return { url: await listen(server), asked };
}
