import { Failure } from "../base";
import { Locked } from "../host/lock";
import { isJoined } from "../host/membership";
import type { Survey } from "../host/survey/survey";
import type { Host } from "../ssh/host";
import type { Observer } from "./run";

export interface SurveyedHost {
  host: Host;
  survey: Survey;
}

/** Surveys several hosts at once. One that fails does not stop the others. */
export async function surveyAll(
  hosts: Host[],
  survey: Observer["survey"],
): Promise<{ seen: SurveyedHost[]; unseen: Failure[] }> {
  const results = await Promise.all(
    hosts.map((host) =>
      survey(host).then(
        (found): SurveyedHost => ({ host, survey: found }),
        (error: unknown) => (error instanceof Failure && !(error instanceof Locked) ? error : Promise.reject(error)),
      ),
    ),
  );
  return {
    seen: results.filter((each): each is SurveyedHost => !(each instanceof Failure)),
    unseen: results.filter((each) => each instanceof Failure),
  };
}

export const joinedIn = ({ seen }: { seen: SurveyedHost[] }): SurveyedHost[] =>
  seen.filter(({ survey }) => isJoined(survey));
