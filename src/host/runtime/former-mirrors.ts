import { lines, orUndefined, type Script, sh } from "../../base";
import { jsonFile } from "../../files/managed";
import type { RunningContainer } from "../../kube/containers";
import { mirrorOfFile } from "../../runtime/mirror-trust";
import { LOGIN_FILE } from "../../runtime/unit-files";
import { placeText } from "../records";
import type { Survey } from "../survey/survey";

// A node keeps the CA and credentials of a former mirror while any pod still uses that mirror.

function loginsOn({ files }: Survey): Record<string, unknown> {
  return orUndefined(() => JSON.parse(files.get(LOGIN_FILE)?.text ?? "").auths) ?? {};
}

export function trustedMirrors(survey: Survey): string[] {
  const byFile = [...survey.files].flatMap(([path, { text }]) => mirrorOfFile(path, text) ?? []);
  return [...new Set([...byFile, ...Object.keys(loginsOn(survey))])];
}

export function distrust(hosts: string[], survey: Survey): Script {
  const paths = [...survey.files].filter(([path, { text }]) => hosts.includes(mirrorOfFile(path, text) ?? ""));
  const logins = Object.entries(loginsOn(survey));
  const auths = Object.fromEntries(logins.filter(([host]) => !hosts.includes(host)));
  return lines(
    paths.map(([path]) => sh`rm -f ${path}; rmdir ${path.replace(/\/[^/]*$/, "")} 2>/dev/null || true`),
    logins.some(([host]) => hosts.includes(host)) && placeText(LOGIN_FILE, jsonFile(LOGIN_FILE, { auths }).text),
  );
}

const IMAGES = "{{range .containers}} {{.image}}{{end}}{{range .initContainers}} {{.image}}{{end}}";
const TEMPLATES = `{{range .items}}{{.kind}} {{.metadata.namespace}}/{{.metadata.name}}\
{{with .spec.template}}{{with .spec}}${IMAGES}{{end}}{{end}}\
{{with .spec.jobTemplate}}{{with .spec.template.spec}}${IMAGES}{{end}}{{end}}{{"\\n"}}{{end}}`;

export const listTemplates = (kubectl: Script): Script =>
  sh`${kubectl} get deployments,statefulsets,daemonsets,cronjobs --all-namespaces -o ${`go-template=${TEMPLATES}`}`;

/** The workloads that name a mirror, which they may do with no pod at the moment. `rows` are from `listTemplates`. */
export function templatesNaming(host: string, rows: string): string[] {
  return rows.split("\n").flatMap((row) => {
    const [kind, name, ...images] = row.split(" ");
    return images.some((image) => image.startsWith(`${host}/`)) ? `${kind} ${name}` : [];
  });
}

export function podsNaming(host: string, containers: RunningContainer[]): string[] {
  const naming = containers.filter(({ image }) => image.startsWith(`${host}/`));
  return [...new Set(naming.map(({ namespace, pod }) => `${namespace}/${pod}`))];
}
