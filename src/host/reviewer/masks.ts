import { lines, type Script, sh } from "../../base";
import { differs, type Finding, unwanted } from "../../drift";
import { MASKS } from "../../files/places";
import type { Shell } from "../../ssh/shell";
import { placeFile, placeText } from "../records";
import type { HostRole } from "../stamp";
import { probe } from "../survey/probe";
import type { Survey } from "../survey/survey";

// Each resource leaves its masks on its machines, before it writes any secret there. Earlier masks stay, since copies
// of earlier files do.

const MASKS_FORMAT = 1;

export type MaskOwner = HostRole | "services";

/** The masks of one resource. */
export interface MaskSet {
  id: string;
  /** Of the stack's masking key. */
  keyId: string;
  /** For sed. A baseline has none. */
  rules?: string[];
}

export const masksFile = (owner: MaskOwner): string => `${MASKS}/${owner}.sed`;
const changeFile = (keyId: string): string => `${MASKS}/changed-${keyId}`;

interface MaskState {
  sets: Map<string, MaskSet>;
  /** By the id of a stack's key, when `pulumi up` last changed what that stack wants. */
  changed: Map<string, string>;
}

export const maskState = probe(
  "masks",
  sh`[ ! -d ${MASKS} ] || grep -hsE '^#(set|changed)' ${MASKS}/*.sed ${MASKS}/changed-*`,
  (text): MaskState => {
    const sets = [...text.matchAll(new RegExp(`^#set#${MASKS_FORMAT} (\\w+) (\\w+) (\\w+)$`, "gm"))];
    const changes = [...text.matchAll(/^#changed (\w+) (\S+)$/gm)];
    return {
      sets: new Map(sets.map(([, owner = "", id = "", keyId = ""]) => [owner, { id, keyId }])),
      changed: new Map(changes.map(([, keyId = "", time = ""]) => [keyId, time])),
    };
  },
);

export const hasMasksOf = (keyId: string, survey: Survey): boolean =>
  [...maskState.of(survey).sets.values()].some((set) => set.keyId === keyId);

/** Of two lines with the same comment, sort keeps the first. */
function placeMasks(owner: MaskOwner, { id, keyId, rules = [] }: MaskSet): Script {
  const own = sh`printf '%s\n' ${`#set#${MASKS_FORMAT} ${owner} ${id} ${keyId}`} ${rules}`;
  const file = masksFile(owner);
  return placeFile(file, "600", "root", sh`{ ${own}; [ ! -f ${file} ] || cat ${file}; } | sort -s -u -t '#' -k 2,2`);
}

export function compareMasks(node: string, owner: MaskOwner, wanted: MaskSet | undefined, survey: Survey): Finding[] {
  if (!wanted) return [];
  const id = maskState.of(survey).sets.get(owner)?.id;
  const found = id && (id === wanted.id ? "up to date" : "outdated");
  return differs({
    node,
    target: { kind: "file", path: masksFile(owner) },
    found,
    wanted: "up to date",
    essential: true,
  });
}

export async function writeMasks(
  connection: Shell,
  owner: MaskOwner,
  wanted: MaskSet | undefined,
  survey: Survey,
): Promise<void> {
  if (wanted && compareMasks(connection.name, owner, wanted, survey).length > 0)
    await connection.run("write the reviewer's masks", placeMasks(owner, wanted));
}

/** For a machine that has no reviewer. */
export function compareLeftMasks(node: string, survey: Survey): Finding[] {
  const repair = { run: sh`rm -rf ${MASKS}` };
  return maskState.of(survey).sets.size > 0 ? [unwanted(node, { kind: "file", path: MASKS }, repair)] : [];
}

export const removeMasks = (...owners: MaskOwner[]): Script =>
  lines(sh`rm -f ${owners.map(masksFile)}`, sh`ls ${MASKS}/*.sed > /dev/null 2>&1 || rm -rf ${MASKS}`);

export const noteChange = (keyId: string, time: Date): Script =>
  placeText(changeFile(keyId), `#changed ${keyId} ${time.toISOString()}\n`);
