import { z } from "zod";
import { sshSchema } from "./ssh";
import * as v from "./values";

const WORDS = /^(minutely|hourly|daily|weekly|monthly|quarterly|semiannually|yearly|annually)$/i;
const DAYS = "(mon|tue|wed|thu|fri|sat|sun)[a-z]*";
/** Weekdays, a date, a time and a time zone, of which any may be missing. systemd itself has the last word. */
const CALENDAR = new RegExp(
  `^(?=\\S)(${DAYS}((,|\\.\\.)${DAYS})*( |$))?([\\d*,./]+([-~][\\d*,./]+){1,2}( |$))?([\\d*,./]+(:[\\d*,./]+){1,2}( [A-Z][\\w/+-]*)?)?$`,
  "i",
);

function isOnTheClock(text: string): boolean {
  const [hours = "", ...rest] = /\S*:\S*/.exec(text)?.[0].split(":") ?? [];
  const isBelow = (part: string, end: number): boolean =>
    (part.match(/(?<![\d/]|\d\.)\d+/g) ?? []).every((each) => Number(each) < end);
  return isBelow(hours, 24) && rest.every((part) => isBelow(part, 60));
}

export const scheduleSchema = z
  .string('must be text in quotes, such as "daily" or "02:30"')
  .trim()
  .refine(
    (text) => WORDS.test(text) || (CALENDAR.test(text) && isOnTheClock(text)),
    'must be hourly, daily, weekly, monthly, or a time as systemd writes it, such as "02:30" or "Sun 03:00"; a line of cron is not accepted',
  );

export const backupsSchema = z.strictObject({
  /**
   * When each control plane takes a backup: `hourly`, `daily`, `weekly`, `monthly`, or a calendar event of systemd, such
   * as `"02:30"`. A run that is missed while the machine is off is made up for.
   */
  schedule: scheduleSchema.default("daily"),
  /** How many backups each control plane keeps. As many of each are kept on the machine of `copyTo`. */
  keep: z.int().min(1, "must be at least 1").max(10_000, "must be at most 10000").default(14),
  /** The public keys to encrypt each backup to, as `age-keygen` prints them. The control planes then need the program `age`. */
  recipients: z
    .array(
      z
        .string()
        .trim()
        .regex(/^age1[02-9ac-hj-np-z]{58}$/, "must be an age public key, which starts with age1 and has 62 characters"),
    )
    .default([]),
  /** Another machine that gets a copy of each backup, such as the mirror's. The control planes send it there over SSH. */
  copyTo: z
    .strictObject({
      /** The IP address of the machine. The control planes must reach its sshd there. */
      address: v.address,
      /** The folder for the copies. Each control plane gets a folder of its own in it. */
      folder: z
        .string()
        .regex(/^(\/[\w-][\w.-]*)+\/?$/, "must be a full path of letters, digits, dots, dashes and underscores")
        .default("/var/lib/airlock-backups"),
      /** The SSH settings with which Airlock sets that machine up. They override the shared `ssh` settings, key by key. */
      ssh: sshSchema.optional(),
    })
    .optional(),
  /** A control plane whose last backup is older than this has drift. Default: about twice the time between two backups. */
  maxAgeHours: z.number().positive("must be more than 0").optional(),
});

export type BackupsSpec = z.output<typeof backupsSchema>;
