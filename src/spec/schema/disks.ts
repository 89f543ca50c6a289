import { z } from "zod";

export const dataDisksSchema = z.strictObject({});
