import { join } from "node:path";
import ts from "typescript";
import { checkout } from "./cluster-file";

/** TypeScript's language service, on a program that lies at the checkout's root. */
export function editorOn(text: string) {
  const path = join(checkout, "program.ts");
  const read = (name: string) => (name === path ? text : ts.sys.readFile(name));
  const editor = ts.createLanguageService({
    ...ts.sys,
    useCaseSensitiveFileNames: () => true,
    getCompilationSettings: () => ({ strict: true, module: ts.ModuleKind.Node20, types: [] }),
    getDefaultLibFileName: ts.getDefaultLibFilePath,
    getScriptFileNames: () => [path],
    getScriptVersion: () => "1",
    getScriptSnapshot: (name) => ts.ScriptSnapshot.fromString(read(name) ?? ""),
  });
  return { editor, path };
}
