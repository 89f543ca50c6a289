#!/usr/bin/env node
// Stands in for pulumi-language-nodejs where only the CLI can be had. It starts the SDK's own runner, as the real
// host does, but installs nothing and reports no plugins. Plain JavaScript, because every Pulumi command waits for it.
const { spawn } = require("node:child_process");
const grpc = require("@grpc/grpc-js");
const { LanguageRuntimeService } = require("@pulumi/pulumi/proto/language_grpc_pb");
const messages = require("@pulumi/pulumi/proto/language_pb");
const { PluginInfo } = require("@pulumi/pulumi/proto/plugin_pb");

/** The runner's exit code for a failure that it has already shown to the user. */
const alreadyReported = 32;

let engineAddress = process.argv.at(-1);

function argumentsOf(request) {
  const info = request.getInfo();
  const flags = {
    monitor: request.getMonitorAddress(),
    engine: engineAddress,
    organization: request.getOrganization(),
    project: request.getProject(),
    "root-directory": info.getRootDirectory(),
    stack: request.getStack(),
    pwd: info.getProgramDirectory(),
    parallel: String(request.getParallel()),
  };
  return [
    require.resolve("@pulumi/pulumi/cmd/run", { paths: [info.getProgramDirectory()] }),
    ...Object.entries(flags).flatMap(([name, value]) => (value ? [`--${name}`, value] : [])),
    ...(request.getDryrun() ? ["--dry-run"] : []),
    info.getEntryPoint(),
    ...request.getArgsList(),
  ];
}

function environmentOf(request) {
  const options = request.getInfo().getOptions()?.toJavaScript() ?? {};
  return {
    ...process.env,
    PULUMI_CONFIG: JSON.stringify(Object.fromEntries(request.getConfigMap().toArray())),
    PULUMI_CONFIG_SECRET_KEYS: JSON.stringify(request.getConfigsecretkeysList()),
    PULUMI_NODEJS_TYPESCRIPT: options.typescript === false ? undefined : "true",
    PULUMI_NODEJS_TSCONFIG_PATH: options.tsconfig,
  };
}

function run(call, reply) {
  const fail = (message) => reply(null, new messages.RunResponse().setError(message));
  try {
    const options = { env: environmentOf(call.request), stdio: ["ignore", "inherit", "inherit"] };
    const program = spawn(process.execPath, argumentsOf(call.request), options);
    call.on("cancelled", () => program.kill("SIGINT"));
    program.on("error", (error) => fail(error.message));
    program.on("exit", (code, signal) => {
      if (code === 0 || code === alreadyReported) reply(null, new messages.RunResponse().setBail(code !== 0));
      else fail(`Program exited with non-zero exit code: ${code ?? signal}`);
    });
  } catch (error) {
    fail(error.message);
  }
}

const server = new grpc.Server({ "grpc.max_receive_message_length": -1 });
server.addService(LanguageRuntimeService, {
  handshake(call, reply) {
    engineAddress = call.request.getEngineAddress();
    reply(null, new messages.LanguageHandshakeResponse());
  },
  getPluginInfo: (_, reply) => reply(null, new PluginInfo()),
  getRequiredPlugins: (_, reply) => reply(null, new messages.GetRequiredPluginsResponse()),
  getRequiredPackages: (_, reply) => reply(null, new messages.GetRequiredPackagesResponse()),
  getProgramDependencies: (_, reply) => reply(null, new messages.GetProgramDependenciesResponse()),
  run,
});
server.bindAsync("127.0.0.1:0", grpc.ServerCredentials.createInsecure(), (error, port) => {
  if (error) throw error;
  console.log(String(port));
});
