import { expect, test } from "vitest";
import { maxAgeHoursOf, timerRenewalDays } from "../../../src/render/timers";
import { scheduleSchema } from "../../../src/spec/schema/backups";

test.each([
  ["hourly", 3],
  ["*:0/15", 3],
  ["Daily", 49],
  ["02:30", 49],
  ["*-*-* 02:30:00 UTC", 49],
  ["Sun 03:00", 337],
  ["Mon..Fri 22:00", 337],
  ["monthly", 1489],
  ["*-*-01 03:00", 1489],
])("a backup on the schedule %s is too old after %d hours", (schedule, hours) => {
  expect(maxAgeHoursOf(scheduleSchema.parse(schedule))).toBe(hours);
});

test.each(["0 2 * * *", "dayly", "", "02:30\nExecStart=/bin/true", "every day", "Sun 25:00", "02:60"])(
  "%j is no schedule",
  (text) => {
    expect(scheduleSchema.safeParse(text).success).toBe(false);
  },
);

test("the timer renews before a preview would, and never a certificate that is new", () => {
  expect([timerRenewalDays(30), timerRenewalDays(30, 34)]).toEqual([37, 32]);
});
