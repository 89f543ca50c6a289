import { z } from "zod";
import { RUNTIME_KINDS } from "../../runtime/drivers";
import { OTHER_PLUGINS, USUAL_PLUGINS } from "../names";
import * as v from "./values";

export const runtimeSchema = z.strictObject({
  /** Which runtime. */
  kind: z.enum(RUNTIME_KINDS).default("containerd"),
  /** `host` uses the one that the machine has, and keeps its other settings. */
  source: z.enum(["bundle", "host"]).default("bundle"),
  /** For containerd, a new lock gets 2.3.9 and keeps it. For CRI-O, the default is the first release of the cluster's minor. Docker is a package of the host's. */
  version: v.version("2.3.9").optional(),
  /** With Docker: the release of cri-dockerd. */
  criDockerdVersion: v.version("0.4.0").default("0.4.0"),
  /** The release of runc. */
  runcVersion: v.version("1.4.1").default("1.4.1"),
  /** The release of the standard CNI plugins. */
  cniPluginsVersion: v.version("1.8.0").default("1.8.0"),
  /** More of the standard CNI plugins. Every node has `bridge`, `host-local`, `loopback` and `portmap`. */
  cniPlugins: z.array(z.enum([...USUAL_PLUGINS, ...OTHER_PLUGINS])).optional(),
  /** Merged into containerd's `config.toml`, CRI-O's drop-in, or Docker's `daemon.json`. */
  settings: v.settings.default({}),
  /** For its pulls from other registries. The mirror is always exempt. */
  proxy: z
    .strictObject({
      /** The proxy's address. */
      url: v.proxyUrl,
      /** More names, addresses and ranges that are reached directly. */
      noProxy: z.array(v.text.regex(/^[\w.:/*-]+$/, "must be a name, an address or a range")).default([]),
    })
    .optional(),
});
