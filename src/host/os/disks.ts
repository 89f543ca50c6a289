import { sh } from "../../base";
import { probe } from "../survey/probe";

export const diskState = probe("disks", sh`true`, (text) => text);
