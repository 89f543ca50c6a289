import { PLACEHOLDER } from "../base";

export const HIDDEN = "(secret)";
export const SECRET_SETTING =
  /authorization|passw(or)?d|passphrase|secret|token|credential|\bauth\b|key-?data|(private|api)[-_]?key/i;
/** A value that sets a secret itself, as `Environment=PASSWORD=x` does, or a URL with a login. */
export const SECRET_VALUE = new RegExp(
  `(${SECRET_SETTING.source})\\w{0,20}[\\\\"]{0,2} ?[=:]|://[^/@\\s:]*:[^/@\\s]*@|${PLACEHOLDER}`,
  "i",
);
export const PEM = /-----BEGIN [A-Z ]+-----[^-]+-----END [A-Z ]+-----/g;

/** A key may be a URL. */
export const withoutLogins = (setting: string): string =>
  setting.replace(/(?<=:\/\/)[^/@\s]*:[^/@\s]*@/g, `${HIDDEN}@`);

/** Cuts each line of a file or a log off where it starts to set a secret. */
export function withoutSecrets(text: string): string {
  const setting = new RegExp(`((?:${SECRET_SETTING.source})[\\w-]{0,20}[\\\\"']{0,2} ?[=:]) ?\\S.*`, "gi");
  return withoutLogins(text).replace(setting, `$1 ${HIDDEN}`);
}
