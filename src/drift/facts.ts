// What a review learns of a site beside its findings.

export type Fact =
  | { kind: "answer" }
  | { kind: "version"; version: string }
  | { kind: "readiness"; node: string; isReady: boolean }
  | { kind: "certificate"; node: string; name: string; expires: string }
  | { kind: "backup"; node: string; takenAt: string }
  | { kind: "old baseline" };
