import { z } from "zod";
import { RUNTIME_KINDS } from "../../runtime/drivers";
import { OTHER_PLUGINS, USUAL_PLUGINS } from "../names";
import * as v from "./values";

export const runtimeSchema = z.strictObject({
  /** The container runtime. `docker` means Docker Engine with cri-dockerd. */
  kind: z.enum(RUNTIME_KINDS).default("containerd"),
  /**
   * Where the runtime comes from. With `bundle`, Airlock installs it. With `host`, Airlock uses the one that the
   * machine has, and keeps its other settings.
   */
  source: z.enum(["bundle", "host"]).default("bundle"),
  /**
   * The full version of the runtime. For containerd, a new lock gets 2.3.9 by default and keeps it. For CRI-O, the
   * default is the first release of the cluster's minor version. Docker itself is always a package of the host.
   */
  version: v.version("2.3.9").optional(),
  /** The version of cri-dockerd, for `kind: docker`. Version 0.4 needs Docker 23 or later. */
  criDockerdVersion: v.version("0.4.0").default("0.4.0"),
  /** The version of runc to install. */
  runcVersion: v.version("1.4.1").default("1.4.1"),
  /** The version of the standard CNI plugins to install. */
  cniPluginsVersion: v.version("1.8.0").default("1.8.0"),
  /**
   * More of the standard CNI plugins to install. Every node already gets `bridge`, `host-local`, `loopback` and
   * `portmap`.
   */
  cniPlugins: z.array(z.enum([...USUAL_PLUGINS, ...OTHER_PLUGINS])).optional(),
  /**
   * Settings to merge into containerd's `config.toml`, CRI-O's drop-in file, or Docker's `daemon.json`. They cannot set
   * the pause image, the registries or the cgroup driver.
   */
  settings: v.settings.default({}),
  /** An HTTP proxy for the runtime's pulls from other registries. Pulls from the mirror never use it. */
  proxy: z
    .strictObject({
      /** The URL of the proxy, such as `http://proxy.example:3128`. */
      url: v.proxyUrl,
      /** More host names, IP addresses and ranges that the runtime reaches without the proxy. */
      noProxy: z.array(v.text.regex(/^[\w.:/*-]+$/, "must be a name, an address or a range")).default([]),
    })
    .optional(),
});
