import { sh } from "../../base";
import { BACKUPS } from "../../files/places";
import { probe } from "./probe";

/** When each backup that a timer has left on the machine was taken, in the order in which they were made. */
export const scheduledBackups = probe(
  "backups",
  sh`for file in ${BACKUPS}/*.backup; do [ ! -s "$file" ] || echo "$file"; done`,
  (text) =>
    [...text.matchAll(/\/\d{8}-(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)Z\.backup$/gm)].map(
      ([, year, month, day, ...time]) => `${year}-${month}-${day}T${time.join(":")}Z`,
    ),
);
