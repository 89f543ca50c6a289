import { Reader } from "protobufjs/minimal";
import { type Script, sh } from "../../base";
import type { ImageListing, ImageStore } from "../driver";
import { CONTAINERD_SOCKET } from "./config";

/** containerd knows the label that pins an image from 1.6.22 and 1.7.3. */
function honoursPins(version?: string): boolean {
  if (!version) return true;
  const [major, minor, patch = 0] = version.split(".").map(Number);
  return major !== 1 || patch >= (minor === 6 ? 22 : 3);
}

const FROM_API = "api\n";
const FRAME = 5;

const CALL = sh`printf '\0\0\0\0\0' | curl -q --silent --max-time 3 --noproxy '*' --http2-prior-knowledge \
  --unix-socket ${CONTAINERD_SOCKET} -H content-type:application/grpc -H te:trailers -H containerd-namespace:k8s.io \
  --data-binary @- http://localhost/containerd.services.images.v1.Images/List`;

/** Fails where that did not work. A refused call has no body, and a mark carries curl's failure past the pipe. */
const ASK_API = sh`reply=$({ { ${CALL} || echo '!' >&3; } | base64; } 3>&1)
case $reply in "" | *!*) false ;; *) printf %s ${FROM_API} "$reply" ;; esac`;

interface ListedImage {
  name: string;
  digest: string;
  /** As `key=value`. */
  labels: string[];
}

/** The values of a message's field that holds text or other messages. */
function fieldIn(message: Buffer, number: number): Buffer[] {
  const reader = Reader.create(message);
  const values: Buffer[] = [];
  while (reader.pos < reader.len) {
    const tag = reader.uint32();
    if (tag === number * 8 + 2) values.push(reader.bytes() as Buffer);
    else reader.skipType(tag % 8);
  }
  return values;
}

const textIn = (message: Buffer, number: number): string => fieldIn(message, number).join("");

/** Nothing, if the reply was cut short. */
function imagesInReply(base64: string): ListedImage[] | undefined {
  const reply = Buffer.from(base64, "base64");
  if (reply.length < FRAME || reply.readUInt32BE(1) !== reply.length - FRAME) return undefined;
  return fieldIn(reply.subarray(FRAME), 1).map((image) => ({
    name: textIn(image, 1),
    labels: fieldIn(image, 2).map((label) => `${textIn(label, 1)}=${textIn(label, 2)}`),
    digest: fieldIn(image, 3)
      .map((target) => textIn(target, 2))
      .join(""),
  }));
}

const PIN_LABEL = "io.cri-containerd.pinned=pinned";

function imagesInTable(text: string): ListedImage[] | undefined {
  const [head, ...rows] = text.split("\n");
  if (!head?.startsWith("REF")) return undefined;
  return rows.map((row) => {
    const [name = "", , digest = "", ...rest] = row.trim().split(/\s+/);
    return { name, digest, labels: rest.join().split(",") };
  });
}

function parseContainerd(text: string): ImageListing {
  const listed = text.startsWith(FROM_API) ? imagesInReply(text.slice(FROM_API.length)) : imagesInTable(text);
  const images =
    listed && new Map(listed.map(({ name, digest, labels }) => [name, { digest, pinned: labels.includes(PIN_LABEL) }]));
  return { images, imageIds: new Map() };
}

/** The CRI sees no other namespace. */
const ctr = sh`ctr -n k8s.io`;

/** For the survey, which must not hang on a runtime that is down. */
export const ctrWithin = (seconds: number): Script =>
  sh`[ -S ${CONTAINERD_SOCKET} ] && timeout ${seconds} ctr --connect-timeout 2s -n k8s.io`;

export const containerdImages: ImageStore = {
  list: sh`{ ${ASK_API}; } || { ${ctrWithin(20)} images list; }`,
  parse: parseContainerd,
  knownBy: "manifest",
  redirects: true,
  keepsLogin: true,
  pullsAtOnce: 3,
  takesAlias: () => true,
  tag: (image, name) => sh`${ctr} images tag --force ${image} ${name}`,
  loader: {
    program: "ctr",
    archive: "oci",
    // containerd 2 imports through a service of its own unless told otherwise, and 1.6 has no such flag.
    load: (platform) => sh`case $(${ctr} images import --help) in *--local*) set -- --local ;; *) set -- ;; esac
${ctr} images import "$@" --platform ${platform} -`,
    listBlobs: sh`${ctr} content list --quiet`,
  },
  pins: {
    pin: (name) => sh`${ctr} images label ${name} ${PIN_LABEL}`,
    unpin: (name) => sh`${ctr} images label ${name} ${PIN_LABEL.replace(/=.*/, "=")}`,
    remove: (name) => sh`${ctr} images remove ${name}`,
  },
  honoursPins,
};
