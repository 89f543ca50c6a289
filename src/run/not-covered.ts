import { Failure } from "../base";

/** Something that a review from a baseline cannot check at this site, however well the site is. It gives a warning. */
export class NotCovered extends Failure {}
