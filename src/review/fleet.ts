import { LAST_BACKUP } from "../drift";
import { byName } from "./changes";
import { countsOf, type Report, type Status } from "./report";

// Several sites in one table.

const FLEET_FORMAT = 1;
const HOUR_MS = 3_600_000;
/** As the default of `certificates.renewWithinDays`. */
const SOON_DAYS = 30;

export interface Site extends Report {
  name: string;
}

export interface Fleet extends Pick<Report, "format" | "time" | "result"> {
  sites: Site[];
}

export const FLEET_COLUMNS = ["Site", "Version", "Health", "Drift", "Next certificate to expire", "Last backup"];

export interface Cell {
  text: string;
  status?: Status | "clean";
}

const RESULTS: Report["result"][] = ["unknown", "drift", "clean"];

/** The sites that need attention come first. */
export function fleetOf(sites: Site[], time: Date): Fleet {
  const rank = ({ result, findings }: Site): number =>
    2 * RESULTS.indexOf(result) + Number(!findings.some(({ status }) => status === "warning"));
  const sorted = sites.toSorted((a, b) => rank(a) - rank(b) || byName(a.name, b.name));
  return { format: FLEET_FORMAT, time: time.toISOString(), result: sorted[0]?.result ?? "unknown", sites: sorted };
}

function spanOf(ms: number): string {
  const hours = Math.floor(Math.abs(ms) / HOUR_MS);
  if (hours < 1) return "under an hour";
  return hours < 48 ? `${hours} hour${hours === 1 ? "" : "s"}` : `${Math.floor(hours / 24)} days`;
}

function healthOf({ site: { reachable, nodes }, rows }: Site): Cell {
  if (!reachable) return { text: rows.length > 0 ? "out of reach" : "not reviewed", status: "unknown" };
  if (!nodes) return { text: "not known", status: "unknown" };
  return { text: `${nodes.ready} of ${nodes.total} Ready`, status: nodes.ready === nodes.total ? "clean" : "warning" };
}

function driftOf(site: Site): Cell {
  const counts = countsOf(site).filter(([status]) => status !== "accepted");
  const [[status] = ["clean" as const]] = counts;
  const words = counts.map(([each, count]) => `${count} ${each}`);
  if (!site.site.reachable) return { text: "-" };
  return { text: [...words, ...(site.site.hasOldBaseline ? ["old baseline"] : [])].join(", ") || "none", status };
}

function certificateOf({ site: { certificate }, time }: Site): Cell {
  if (!certificate) return { text: "-" };
  const left = Date.parse(certificate.expires) - Date.parse(time);
  const when = left > 0 ? `in ${spanOf(left)}` : `expired ${spanOf(left)} ago`;
  const status = left <= 0 ? "drift" : left < SOON_DAYS * 24 * HOUR_MS ? "warning" : undefined;
  return {
    text: `${when} (${certificate.node}: ${certificate.name.replace(/^\/etc\/kubernetes\/(pki\/)?/, "")})`,
    status,
  };
}

function backupOf({ site: { backup, reachable }, time, findings }: Site): Cell {
  const isDue = findings.some(({ subject, status }) => subject === LAST_BACKUP && status !== "accepted");
  const text = backup ? `${spanOf(Date.parse(time) - Date.parse(backup.takenAt))} ago` : reachable ? "none known" : "-";
  return { text, status: isDue ? "drift" : undefined };
}

/** Under `FLEET_COLUMNS`. */
export function cellsOf(site: Site): Cell[] {
  const version = { text: site.site.versions.join(", ") || "-" };
  return [{ text: site.name }, version, healthOf(site), driftOf(site), certificateOf(site), backupOf(site)];
}

export function summaryOfFleet({ sites }: Fleet): string {
  const isReviewed = ({ site }: Site): boolean => site.reachable;
  const groups: [string, (site: Site) => boolean][] = [
    ["not reviewed", (site) => !isReviewed(site) && site.rows.length === 0],
    ["not reached", (site) => !isReviewed(site) && site.rows.length > 0],
    ["checked in part", (site) => isReviewed(site) && site.result === "unknown"],
    ["with drift", ({ result }) => result === "drift"],
    ["with no drift", ({ result }) => result === "clean"],
  ];
  const counts = groups.flatMap(([words, holds]) =>
    sites.some(holds) ? `${sites.filter(holds).length} ${words}` : [],
  );
  return `${sites.length} site${sites.length === 1 ? "" : "s"}: ${counts.join(", ")}`;
}
