import { Reader } from "protobufjs/minimal";
import { sh } from "../../base/shell";
import { RUNTIMES } from "../drivers";

// `ctr images list` reads every manifest to add up sizes, which made it half of a survey's cost. One call to
// containerd's own API gives the same names, digests and labels, and any curl that has HTTP/2 can make it.

export const FROM_API = "api\n";
const FRAME = 5;

const CALL = sh`printf '\0\0\0\0\0' | curl -q --silent --max-time 3 --noproxy '*' --http2-prior-knowledge \
  --unix-socket ${RUNTIMES.containerd.socket} -H content-type:application/grpc -H te:trailers -H containerd-namespace:k8s.io \
  --data-binary @- http://localhost/containerd.services.images.v1.Images/List`;

/** Fails where that did not work. A refused call has no body, and a mark carries curl's failure past the pipe. */
export const ASK_API = sh`reply=$({ { ${CALL} || echo '!' >&3; } | base64; } 3>&1)
case $reply in "" | *!*) false ;; *) printf %s ${FROM_API} "$reply" ;; esac`;

export interface ListedImage {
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
export function imagesInReply(base64: string): ListedImage[] | undefined {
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
