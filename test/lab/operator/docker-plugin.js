#!/usr/bin/env node
// Stands in for pulumi-resource-docker, which cannot be built from its module. It makes the volumes and containers that
// it is given on the real Docker, over the login that it is given, and refuses an argument that it does not know.
const { execFileSync } = require("node:child_process");
const { createHash } = require("node:crypto");
const { buffer } = require("node:stream/consumers");
const grpc = require("@grpc/grpc-js");
const { PluginInfo } = require("@pulumi/pulumi/proto/plugin_pb");
const { ResourceProviderService } = require("@pulumi/pulumi/proto/provider_grpc_pb");
const pb = require("@pulumi/pulumi/proto/provider_pb");
const { Empty } = require("google-protobuf/google/protobuf/empty_pb");
const { pack } = require("tar-stream");

let config;

function docker(args, input) {
  const words = ["docker", ...args].map((word) => `'${word.replaceAll("'", "'\\''")}'`);
  return execFileSync("ssh", [...JSON.parse(config.sshOpts), config.host, ...words], {
    input,
    encoding: "utf8",
  }).trim();
}

const each = (flag, values = []) => values.map((value) => `--${flag}=${value}`);

async function container({
  name,
  image,
  entrypoints,
  command,
  envs,
  networkMode,
  restart,
  capabilities,
  securityOpts,
  volumes,
  uploads,
  ...rest
}) {
  if (Object.keys(rest).length > 0) throw new Error(`the stand-in does not know ${Object.keys(rest)}`);
  const id = docker([
    ...["create", `--name=${name}`, `--entrypoint=${entrypoints}`, `--network=${networkMode}`, `--restart=${restart}`],
    ...[...each("env", envs), ...each("security-opt", securityOpts)],
    ...[...each("cap-drop", capabilities.drops), ...each("cap-add", capabilities.adds)],
    ...volumes.map(({ volumeName, containerPath }) => `--volume=${volumeName}:${containerPath}`),
    ...[image, ...command],
  ]);
  const tar = pack();
  for (const { file, content, permissions } of uploads)
    tar.entry({ name: file, mode: Number.parseInt(permissions, 8) }, content);
  tar.finalize();
  docker(["cp", "-", `${id}:/`], await buffer(tar));
  return docker(["start", id]);
}

const unary = (handle) => (call, reply) =>
  Promise.resolve(call.request)
    .then(handle)
    .then((answer) => reply(null, answer), reply);
const digestOf = (struct) => createHash("sha256").update(JSON.stringify(struct.toJavaScript())).digest("hex");

const server = new grpc.Server();
server.addService(ResourceProviderService, {
  getPluginInfo: unary(() => new PluginInfo().setVersion(require("@pulumi/docker/package.json").version)),
  configure: unary((request) => {
    config = request.getArgs().toJavaScript();
    return new pb.ConfigureResponse();
  }),
  check: unary((request) => new pb.CheckResponse().setInputs(request.getNews())),
  diff: unary((request) => {
    const isSame = digestOf(request.getOlds()) === digestOf(request.getNews());
    return new pb.DiffResponse().setChanges(isSame ? 1 : 2).setReplacesList(isSame ? [] : ["uploads"]);
  }),
  create: unary(async (request) => {
    const inputs = request.getProperties().toJavaScript();
    const id = request.getUrn().includes(":Volume::")
      ? docker(["volume", "create", inputs.name])
      : await container(inputs);
    return new pb.CreateResponse().setId(id).setProperties(request.getProperties());
  }),
  delete: unary((request) => {
    docker([request.getUrn().includes(":Volume::") ? "volume" : "container", "rm", "--force", request.getId()]);
    return new Empty();
  }),
  cancel: unary(() => new Empty()),
});
server.bindAsync("127.0.0.1:0", grpc.ServerCredentials.createInsecure(), (_, port) => console.log(String(port)));
