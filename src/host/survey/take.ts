import { Failure } from "../../base";
import type { Shell } from "../../ssh/shell";
import { FIREWALL_SECONDS } from "../os/firewall-state";
import { parseSurvey } from "./parse";
import { SURVEY_FORMAT, surveyScript } from "./script";
import type { Survey } from "./survey";

/** A busy machine may be silent for as long as its firewall's command takes, and some more. */
export const SURVEY_SECONDS = 30 + FIREWALL_SECONDS;

export const takeSurvey = (connection: Shell, withApi: boolean = false): Promise<Survey> =>
  readSurvey(connection.name, () =>
    connection.run("inspect the host", surveyScript(connection.host.address, withApi), { seconds: SURVEY_SECONDS }),
  );

/** `ask` gives the survey's output. It is asked again if a file changed meanwhile. */
export async function readSurvey(name: string, ask: () => Promise<string>): Promise<Survey> {
  const refuse = (reason: string, fix: string): Failure => new Failure(`${name}: cannot inspect the host`, reason, fix);
  for (let tries = 0; tries < 4; tries++) {
    const output = await ask();
    if (!output.startsWith(`format\0${SURVEY_FORMAT}\n`))
      throw refuse(
        "this SSH user runs the inspection script of another Airlock release",
        "run pulumi up as the usual SSH user",
      );
    const survey = parseSurvey(output);
    if (survey) return survey;
  }
  throw refuse("its config files keep changing", "stop whatever rewrites them");
}
