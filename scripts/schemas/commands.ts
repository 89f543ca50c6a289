import { readFileSync } from "node:fs";
import { join } from "node:path";
import { type AirlockCommand, createProgram } from "../../src/cli/main";

export const COMMANDS_PAGE = "docs/reference/commands.md";
const GENERATED = /(?<=<!-- Generated .* -->\n)[\s\S]*(?=<!-- End of the generated part\. -->)/;

/** Padded as the formatter would. */
function table(head: string[], rows: string[][]): string {
  const widths = head.map((_, column) => Math.max(...[head, ...rows].map((row) => row[column]?.length ?? 0)));
  return [head, widths.map((width) => "-".repeat(width)), ...rows]
    .map((row) => `| ${row.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join(" | ")} |`)
    .join("\n");
}

/** Help is plain text. This marks its flags, URLs, variables, keys and files as code. */
const withCode = (text: string): string =>
  text.replace(/(?<=^|\s)(--[a-z-]+|\w+:\/[^\s)]*|[A-Z]+_[A-Z_]+|[\w-]*(\.[a-zA-Z]+)+|publicKeyFile)/g, "`$&`");

const nameOf = (command: AirlockCommand): string =>
  command.parent ? `${nameOf(command.parent as AirlockCommand)} ${command.name()}` : command.name();

const leavesOf = (command: AirlockCommand): AirlockCommand[] =>
  command.commands.length > 0 ? (command.commands as AirlockCommand[]).flatMap(leavesOf) : [command];

function section(command: AirlockCommand): string[] {
  const help = command.createHelp();
  const rows = [
    ...command.registeredArguments.map((each) => [`\`${each.name()}\``, withCode(help.argumentDescription(each))]),
    ...command.options.map((each) => [
      `\`${each.flags}\``,
      withCode(help.optionDescription(each)) + (each.mandatory ? " (required)" : ""),
    ]),
  ];
  return [
    `### ${nameOf(command)}`,
    withCode(command.description()),
    `Usage: \`${help.commandUsage(command)}\``,
    table(["Argument or option", "Description"], rows),
    ["```sh", ...command.examples, "```"].join("\n"),
  ];
}

/** The page as it is, with the part between its two comments made anew from the commands' help. */
export function commandsPage(): string {
  const commands = leavesOf(createProgram());
  const summaries = commands.map((command) => [
    `[\`${nameOf(command)}\`](#${nameOf(command).replaceAll(" ", "-")})`,
    command.summary(),
  ]);
  const text = [table(["Command", "What it does"], summaries), ...commands.flatMap(section)].join("\n\n");
  const page = readFileSync(join(__dirname, "../..", COMMANDS_PAGE), "utf8");
  if (!GENERATED.test(page)) throw new Error(`${COMMANDS_PAGE} has lost the comments around its generated part`);
  return page.replace(GENERATED, () => `\n${text}\n\n`);
}
