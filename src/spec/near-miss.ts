import { distance } from "fastest-levenshtein";

const plain = (text: string): string => text.toLowerCase().replace(/[-_ ]/g, "");
const areAnagrams = (a: string, b: string): boolean => `${[...a].sort()}` === `${[...b].sort()}`;
/** Two edits turn any short word into another: `host` into `port`. */
const mostEdits = (given: string, choice: string): number =>
  given.length <= 4 && !areAnagrams(given, choice) ? 1 : Math.max(2, Math.floor(given.length / 3));

/** A key that gives up a safeguard, such as `forgetHosts`, is suggested only to someone who wrote its verb. */
export function mayBeMeant(key: string, written: string): boolean {
  const verb = /^(forget|ignore|discard)(?=[A-Z])/.exec(key)?.[0];
  if (!verb) return true;
  const starts = [-1, 0, 1].map((more) => plain(written).slice(0, verb.length + more));
  return starts.some((start) => distance(start, verb) <= 1 || areAnagrams(start, verb));
}

export function nearMiss(word: string, choices: string[]): string | undefined {
  const given = plain(word).slice(0, 100);
  const ranked = choices.map((choice) => ({ choice, far: distance(given, plain(choice)) }));
  const [best] = ranked.sort((a, b) => a.far - b.far);
  if (best && best.far <= mostEdits(given, plain(best.choice))) return best.choice;
  const overlaps = (choice: string): boolean =>
    plain(choice).includes(given) || (choice.length > 2 && given.includes(plain(choice)));
  return given.length > 3 ? choices.find(overlaps) : undefined;
}
