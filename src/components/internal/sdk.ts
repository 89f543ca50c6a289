// The SDK's index takes a second to load, most of it for the Automation API. Pulumi's runner has these loaded already.
export { ResourceError, RunError } from "@pulumi/pulumi/errors";
export * as log from "@pulumi/pulumi/log";
export type { Input } from "@pulumi/pulumi/output";
export { containsUnknowns, isSecret, isUnknown, Output, output, secret, unknown } from "@pulumi/pulumi/output";
export type {
  ComponentResourceOptions,
  CustomResourceOptions,
  ProviderResource,
  Resource,
  ResourceOptions,
  ResourceTransform,
} from "@pulumi/pulumi/resource";
export { ComponentResource, CustomResource } from "@pulumi/pulumi/resource";
export { getConfig } from "@pulumi/pulumi/runtime/config";
export { invoke } from "@pulumi/pulumi/runtime/invoke";
export { getMonitor, getProject, isDryRun } from "@pulumi/pulumi/runtime/settings";
export { getStackResource } from "@pulumi/pulumi/runtime/stack";
