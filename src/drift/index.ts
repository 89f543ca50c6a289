export * from "./content";
export * from "./drop-ins";
export * from "./facts";
export * from "./files";
export * from "./finding";
export * from "./policy";
export * from "./targets";
