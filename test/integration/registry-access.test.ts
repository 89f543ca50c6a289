import { X509Certificate } from "node:crypto";
import dns from "node:dns";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { hashSync } from "bcryptjs";
import { afterEach, expect, test, vi } from "vitest";
import { isInNoProxy, readCa } from "../../src/base";
import { Registry } from "../../src/oci/registry/client";
import { dockerLogin, dockerLogins } from "../../src/oci/registry/docker-login";
import { createCa, issueServerCertificate } from "../../src/resources/mirror/certificates";
import { must } from "../lab/command";
import { goPrograms } from "../lab/sources/go";
import { scratchFolder } from "../support/cluster-file";
import { fc } from "../support/property";
import { before, proxy, registry } from "../support/servers";
import { tool } from "../support/tools";

// How the operator's machine reaches a registry: its proxy variables, its Docker logins and its CAs.

afterEach(() => {
  vi.unstubAllEnvs();
  vi.restoreAllMocks();
});

function withProxyVariables(variables: Record<string, string>): void {
  for (const name of Object.keys(process.env)) if (/_proxy$/i.test(name)) vi.stubEnv(name, "");
  for (const [name, value] of Object.entries(variables)) vi.stubEnv(name, value);
}

const tagsAt = (url: string, options: object = { proxy: true }) => new Registry(url, options).repository("app").tags();

/** For each line `list|url`, whether Go would connect directly. It dials nothing. */
const GO_RULES = `package main
import ("bufio"; "fmt"; "net/url"; "os"; "strings"; "golang.org/x/net/http/httpproxy")
func main() {
  for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
    list, address, _ := strings.Cut(lines.Text(), "|")
    parsed, _ := url.Parse(address)
    through, _ := (&httpproxy.Config{HTTPProxy: "p", HTTPSProxy: "p", NoProxy: list}).ProxyFunc()(parsed)
    fmt.Println(through == nil)
  }
}`;

test("NO_PROXY names the hosts that it names for Go", async () => {
  const build = { name: "no-proxy", version: "0.47.0", commands: ["golang.org/x/net/http/httpproxy"], main: GO_RULES };
  const names = ["b.test", "a.b.test", "ab.test", "A.B.Test", "test", "198.51.100.7", "198.51.101.7", "[fd00::7]"];
  const ranges = ["198.51.100.0/24", "198.51.100.9/23", "0.0.0.0/0", "198.51.100.0/33", "fd00::/8", "fe00::/8", "::/0"];
  const odd = [
    "",
    "100.7",
    "fd00::7",
    "FD00:0::7",
    "::ffff:198.51.100.7",
    "b.test/24",
    "http://b.test",
    "b.",
    "198.51.100.*",
  ];
  const entry = fc
    .tuple(
      fc.constantFrom("", "", "", " ", ".", "*.", "*"),
      fc.constantFrom(...names, ...ranges, ...odd),
      fc.constantFrom("", "", "", " ", ":443", ":80", ":5000", ":"),
    )
    .map((parts) => parts.join(""));
  const url = fc
    .tuple(fc.constantFrom("http://", "https://"), fc.constantFrom(...names), fc.constantFrom("", ":5000", ":443"))
    .map((parts) => parts.join(""));
  const cases = fc.sample(fc.tuple(fc.array(entry, { maxLength: 4 }).map(String), url), 20_000);
  const input = cases.map((pair) => pair.join("|")).join("\n");
  const answers = (await must([join(await goPrograms(build), "no-proxy")], { input })).split("\n");
  expect(answers.filter((answer) => answer === "true").length).toBeGreaterThan(1000);
  const differing = cases.filter(([list, address], at) => String(isInNoProxy(new URL(address), list)) !== answers[at]);
  expect(differing.slice(0, 10)).toEqual([]);
});

test("an upstream that NO_PROXY names, by its domain or its range, is reached directly", async () => {
  const [url, through] = [await registry(), await proxy()];
  const named = url.replace("127.0.0.1", "store.plant.test");
  const { lookup } = dns;
  vi.spyOn(dns, "lookup").mockImplementation(((_name: string, options: object, done: never) =>
    lookup("127.0.0.1", options, done)) as never);
  const cases: [Record<string, string>, string, "direct" | "proxy"][] = [
    [{}, named, "proxy"],
    [{ NO_PROXY: "plant.test" }, named, "direct"],
    [{ NO_PROXY: "ant.test,plant.test:1" }, named, "proxy"],
    [{ NO_PROXY: "plant.test", no_proxy: "other.test" }, named, "direct"],
    [{ no_proxy: "other.test *ant.test" }, named, "direct"],
    [{ no_proxy: "127.0.0.0/24" }, url, "direct"],
    [{ no_proxy: "127.0.1.0/24" }, url, "proxy"],
    [{ HTTP_PROXY: "", HTTPS_PROXY: through.url }, named, "direct"],
  ];
  for (const [variables, address, way] of cases) {
    withProxyVariables({ HTTP_PROXY: through.url, ...variables });
    await tagsAt(address);
    expect([variables, through.asked.splice(0).length > 0 ? "proxy" : "direct"]).toEqual([variables, way]);
  }
});

test("a proxy that cannot be used is named, and its password is not", async () => {
  const url = await registry();
  const refusal = (HTTP_PROXY: string) => {
    withProxyVariables({ HTTP_PROXY });
    return tagsAt(url).catch(({ message }) => message);
  };
  const { host, port } = new URL(url);
  const messages = [
    await refusal(`socks5://jo:canary@${host}`),
    await refusal(`http://127.0.0.1:${port}/canary@${host}`),
    await refusal(`https://jo:canary@${host}`),
  ];
  expect(messages).toEqual([
    expect.stringMatching(/proxy in HTTP_PROXY .*\s+cause: it is a SOCKS proxy/),
    expect.stringContaining("with a password percent-encoded"),
    expect.stringContaining(`through the proxy ${host}`),
  ]);
  expect(messages.join()).not.toContain("canary");
});

test("a CA in DER is trusted for a mirror, and from the environment for an upstream alone", async () => {
  const folder = scratchFolder();
  const save = (name: string, content: string | Buffer) => {
    writeFileSync(join(folder, name), content);
    return join(folder, name);
  };
  const ca = await createCa();
  const server = await issueServerCertificate(ca, "127.0.0.1");
  const tls = { certificate: save("tls.crt", server.certificate), key: save("tls.key", server.privateKey) };
  const [url, through] = [await registry({ config: { http: { tls } } }), await proxy()];
  const der = save("ca.cer", new X509Certificate(ca.certificate).raw);
  // Go takes a proxy with no scheme for plain HTTP.
  withProxyVariables({ HTTPS_PROXY: new URL(through.url).host });
  await expect(tagsAt(url)).rejects.toThrow(/trust the server's CA/);
  expect(await tagsAt(url, { ca: readCa(der) })).toEqual([]);
  for (const name of ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"]) {
    vi.stubEnv(name, der);
    expect(await tagsAt(url)).toEqual([]);
    await expect(tagsAt(url, {})).rejects.toThrow(/trust the server's CA/);
    vi.stubEnv(name, save("empty", ""));
  }
  await expect(tagsAt(url)).rejects.toThrow(/trust the server's CA/);
  expect(through.asked).toHaveLength(4);
  vi.stubEnv("SSL_CERT_FILE", save("comment", "# none"));
  vi.stubEnv("NODE_EXTRA_CA_CERTS", der);
  expect(await tagsAt(url)).toEqual([]);
});

function dockerConfig() {
  const folder = scratchFolder();
  vi.stubEnv("DOCKER_CONFIG", folder);
  vi.stubEnv("PATH", `${folder}:${process.env.PATH}`);
  const file = join(folder, "config.json");
  return { folder, file, write: (config: object) => writeFileSync(file, JSON.stringify(config)) };
}

const auth = (user: string) => ({ auth: Buffer.from(`${user}:secret`).toString("base64") });

test("each repository gets the login that skopeo stored for its path, and no other's", async () => {
  const { folder, file } = dockerConfig();
  const users = ["red", "blue", "all"];
  const path = join(folder, "htpasswd");
  writeFileSync(path, users.map((user) => `${user}:${hashSync("secret", 4)}\n`).join(""));
  const link = await before(await registry({ config: { auth: { htpasswd: { realm: "test", path } } } }));
  const { host } = new URL(link.url);
  for (const user of users) {
    const place = user === "all" ? host : `${host}/${user}`;
    const flags = ["--authfile", file, "--tls-verify=false", "--username", user, "--password-stdin"];
    await tool("skopeo", ["login", ...flags, place], { input: "secret" });
  }
  const sent: string[] = [];
  link.fault = ({ url, headers }) =>
    void sent.push(`${url} ${Buffer.from(headers.authorization?.slice(6) ?? "", "base64")}`);
  const client = new Registry(link.url, { login: dockerLogins(host) });
  for (const name of ["blue/app", "red/deep/app", "redder/app"]) await client.repository(name).tags();
  expect(sent).toEqual([
    "/v2/blue/app/tags/list ",
    "/v2/blue/app/tags/list blue:secret",
    "/v2/red/deep/app/tags/list red:secret",
    "/v2/redder/app/tags/list all:secret",
  ]);
  expect((await dockerLogin(`${link.url}/red/`))?.username).toBe("red");
});

test("in any order, the entry with the longest path that holds a repository is the one", async () => {
  const { write } = dockerConfig();
  const paths = ["", "/a", "/a/b", "/ab", "/b", "/a/b/c"];
  await fc.assert(
    fc.asyncProperty(
      fc.shuffledSubarray(paths, { minLength: 2 }),
      fc.constantFrom(...paths.slice(1)),
      async (listed, asked) => {
        write({ auths: Object.fromEntries(listed.map((path) => [`store.test${path}`, auth(`at${path}`)])) });
        let wanted: string | undefined = asked;
        while (wanted !== undefined && !listed.includes(wanted))
          wanted = wanted ? wanted.replace(/\/\w+$/, "") : undefined;
        expect((await dockerLogins("store.test")(asked.slice(1)))?.username).toBe(`at${wanted ?? listed[0]}`);
      },
    ),
  );
  write({
    auths: { "https://index.docker.io/v1/": auth("hub"), "docker.io/team": auth("team"), "store.test/a": auth("only") },
  });
  const user = async (host: string, path: string) => (await dockerLogins(host)(path))?.username;
  expect([await user("registry-1.docker.io", "library/app"), await user("docker.io", "team/app")]).toEqual([
    "hub",
    "team",
  ]);
  expect([await user("store.test", "b"), await user("store.test:5000", "a")]).toEqual(["only", undefined]);
});

test("a credsStore is asked once, even with no entry, and one that is missing blocks only what needs it", async () => {
  const { folder, write } = dockerConfig();
  const script = `#!/bin/sh
read -r server; echo "$server" >> '${folder}/asked'
case $server in other.test) echo credentials not found in native keychain; exit 1; esac
printf '{"Username":"%s","Secret":"secret"}' "$server"`;
  writeFileSync(join(folder, "docker-credential-safe"), script, { mode: 0o755 });
  write({ credsStore: "safe" });
  const find = dockerLogins("store.test");
  expect([await find("a"), await find("b")]).toEqual(Array(2).fill({ username: "store.test", password: "secret" }));
  expect(await dockerLogins("other.test")("a")).toBeUndefined();
  expect(readFileSync(join(folder, "asked"), "utf8")).toBe("store.test\nother.test\n");
  write({ credsStore: "safe", auths: { "store.test/a": {}, "store.test/b": auth("inline") } });
  const users = await Promise.all(["a/app", "b/app", "c/app"].map(async (path) => (await find(path))?.username));
  expect(users).toEqual(["store.test/a", "inline", "store.test"]);

  write({ credHelpers: { "store.test/a": "safe", "store.test/b": "absent" } });
  expect((await find("a/app"))?.username).toBe("store.test");
  await expect(find("b/app")).rejects.toThrow(/not on PATH/);

  const warnings = vi.spyOn(process.stderr, "write").mockReturnValue(true);
  write({ credsStore: "absent", auths: { "listed.test": {} } });
  expect(await dockerLogins("store.test")("a")).toBeUndefined();
  expect(warnings.mock.calls).toEqual([[expect.stringMatching(/^warning: docker-credential-absent .* not on PATH/)]]);
  await expect(dockerLogins("listed.test")("a")).rejects.toThrow(/not on PATH/);
  await expect(dockerLogin("https://store.test")).rejects.toThrow(/not on PATH/);
});
