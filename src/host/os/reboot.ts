import { sh } from "../../base";
import type { Notice } from "../../drift";
import { probe } from "../survey/probe";
import type { Survey } from "../survey/survey";

export const rebootState = probe("reboot", sh`true`, (text) => text);

export function noticeReboot(_node: string, _survey: Survey): Notice[] {
  return [];
}
