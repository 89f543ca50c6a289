// Loaded into each Node process on the operator side. It saves every shell script that Airlock sends to a host or writes
// into a file there, for ShellCheck. Scripts that differ only in their values are saved once.
const { createHash } = require("node:crypto");
const { existsSync, writeFileSync } = require("node:fs");
const Module = require("node:module");
const { join } = require("node:path");

const templatesOf = new WeakMap();
let isComposing = false;

function save(templates, text) {
  const name = createHash("sha256").update(JSON.stringify(templates)).digest("hex");
  const file = join(process.env.AIRLOCK_LAB_SCRIPTS, `${name.slice(0, 16)}.sh`);
  if (!existsSync(file)) writeFileSync(file, text);
}

/** A script whose text is read by anything but another script is complete. */
function recording(compose) {
  return (...parts) => {
    let script;
    isComposing = true;
    try {
      script = compose(...parts);
    } finally {
      isComposing = false;
    }
    const own = parts[0]?.raw?.join("\0") ?? [];
    const templates = [...new Set([own, ...parts.flat(9).map((part) => templatesOf.get(part) ?? [])].flat())];
    templatesOf.set(script, templates);
    const { text } = script;
    return Object.defineProperty(script, "text", {
      get() {
        if (!isComposing) save(templates, text);
        return text;
      },
    });
  };
}

/** In a file that holds many modules, the two functions are declarations, which a first statement can replace. */
function recordingIn(code) {
  const names = [/^function (sh\d*)\(parts, /m, /^function (lines\d*)\(\.\.\.scripts/m].map(
    (each) => each.exec(code)[1],
  );
  return code.replace('"use strict";', `$& ${names.map((name) => `${name} = module.recording(${name});`).join(" ")}`);
}

const compile = Module.prototype._compile;
Module.prototype._compile = function (code, file, ...rest) {
  const isBundle = file.includes("/dist/") && code.includes("\n// src/base/shell.ts\n");
  this.recording = recording;
  const result = compile.call(this, isBundle ? recordingIn(code) : code, file, ...rest);
  if (file.endsWith("/dist/base/shell.js"))
    for (const name of ["sh", "lines"]) this.exports[name] = recording(this.exports[name]);
  return result;
};
