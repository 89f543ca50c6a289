import { sh } from "../../base";
import { differs, type Finding } from "../../drift";
import { type NodeImage, REGISTRY_REPOSITORY } from "../../images/preload";
import { dockerWithin } from "../../runtime/docker/images";
import { stampPath } from "../stamp";
import { probe } from "../survey/probe";
import type { Survey } from "../survey/survey";

/** The registry's own images in a mirror's Docker. Undefined if Docker did not list them. */
export const registryImages = probe(
  "registry-images",
  sh`[ -f ${stampPath("registry")} ] && ${dockerWithin(5)} images --format '{{.Repository}}:{{.Tag}}' ${REGISTRY_REPOSITORY} && echo end`,
  (text): string[] | undefined => {
    const names = text.split("\n");
    return names.pop() === "end" ? names : undefined;
  },
);

/** Pulumi's Docker provider cannot create the mirror's containers without it, so no drift policy holds it back. */
export function compareRegistryImage(node: string, { target, id }: NodeImage, survey: Survey): Finding[] {
  return registryImages.of(survey)?.includes(target) === false
    ? differs({ node, target: { kind: "image", name: target }, wanted: id, essential: true })
    : [];
}
