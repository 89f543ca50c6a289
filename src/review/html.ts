import { COLUMNS } from "../drift";
import { describeChanges } from "./changes";
import { cellsOf, FLEET_COLUMNS, type Fleet, summaryOfFleet } from "./fleet";
import { fieldsOf, findingsAt, type Group, listedFindings, nodesOf, type Report, summaryOf } from "./report";

const STYLE = `
:root { color-scheme: light dark; font: 15px/1.45 system-ui, sans-serif }
body { margin: 2rem auto; padding: 0 1rem; max-width: 90rem }
table { border-collapse: collapse; width: 100% }
th, td { border: 1px solid #8885; padding: .4rem .7rem; text-align: left; vertical-align: top }
thead th { position: sticky; top: 0; background: Canvas }
section { margin-top: 3rem } th, h2 { overflow-wrap: break-word }
summary { cursor: pointer; font-weight: 600 }
article { border-left: 4px solid var(--tone); padding-left: .7rem; margin: .7rem 0 }
article p { margin: 0 }
dl { display: grid; grid-template-columns: max-content 1fr; gap: 0 .7rem; margin: .2rem 0 }
dt { opacity: .7 } dd { margin: 0 }
code, pre { overflow-wrap: anywhere; white-space: pre-wrap }
td[class] { background: color-mix(in srgb, var(--tone) 18%, transparent) }
td:has([open]) { min-width: 22rem }
.clean { --tone: #2a4 } .drift { --tone: #e33 } .deferred, .warning { --tone: #e90 }
.unknown { --tone: #a5d } .pending { --tone: #29c } .accepted { --tone: #888 }`;

const escaped = (text: string): string => text.replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);

function article(group: Group, lead: string): string {
  const fields = fieldsOf(group).map(([label, text]) => `<dt>${label}</dt><dd><code>${escaped(text)}</code></dd>`);
  return `<article class="${group.status}"><p>${lead}<code>${escaped(group.subject)}</code></p><dl>${fields.join("")}</dl></article>`;
}

/** One page that loads nothing and runs nothing. */
function page(heading: string, time: string, body: string): string {
  return `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>Airlock review</title>
<style>${STYLE}</style>
<h1>${heading}</h1>
<p>Reviewed by Airlock at ${time}</p>
${body}
</html>`;
}

export const renderHtml = (report: Report): string => page(summaryOf(report), report.time, bodyOf(report, "h2"));

/** Each site's name leads to its own report, further down. */
export function renderFleetHtml(fleet: Fleet): string {
  const rows = fleet.sites.map((site, at) => {
    const cells = cellsOf(site)
      .slice(1)
      .map(({ text, status }) => `<td${status ? ` class="${status}"` : ""}>${escaped(text)}</td>`);
    return `<tr><th scope="row"><a href="#site-${at}">${escaped(site.name)}</a></th>${cells.join("")}</tr>`;
  });
  const reports = fleet.sites.map(
    (site, at) =>
      `<section id="site-${at}"><h2>${escaped(site.name)}: ${summaryOf(site)}</h2>\n${bodyOf(site, "h3")}</section>`,
  );
  const head = FLEET_COLUMNS.map((name) => `<th scope="col">${name}</th>`).join("");
  const table = `<table>\n<thead><tr>${head}</tr></thead>\n${rows.join("\n")}\n</table>`;
  return page(summaryOfFleet(fleet), fleet.time, [table, ...reports].join("\n"));
}

function bodyOf(report: Report, heading: "h2" | "h3"): string {
  const { rows, findings, changes } = report;
  const listed = listedFindings(report);
  const cells = (row: Report["rows"][number]): string[] =>
    COLUMNS.map((check) => {
      const status = row.checks[check];
      const own = findingsAt(findings, rows, row, check);
      if (!status || own.length === 0) return status ? `<td class="clean">clean</td>` : "<td></td>";
      const detail = own.map((group) => article(group, "")).join("");
      return `<td class="${status}"><details><summary>${status} (${own.length})</summary>${detail}</details></td>`;
    });
  const titled = (title: string, content: string): string => content && `<${heading}>${title}</${heading}>\n${content}`;
  const table = `<table>
<thead><tr><td></td>${COLUMNS.map((check) => `<th scope="col">${check}</th>`).join("")}</tr></thead>
${rows.map((row) => `<tr><th scope="row">${escaped(row.name)}</th>${cells(row).join("")}</tr>`).join("\n")}
</table>`;
  const lead = (group: Group): string =>
    `<b>${group.status}</b> on ${escaped(nodesOf(group, Number.POSITIVE_INFINITY))}: `;
  return [
    rows.length > 0 ? table : "",
    titled("Findings", listed.map((group) => article(group, lead(group))).join("\n")),
    titled("Not applied yet", changes ? `<pre>${escaped(describeChanges(changes).join("\n"))}</pre>` : ""),
  ].join("\n");
}
