import { Failure } from "../base";

/**
 * Something that cannot be checked however well the site is, such as from a baseline or in the middle of a restore.
 * It gives a warning, even under `strict`.
 */
export class NotCovered extends Failure {}
