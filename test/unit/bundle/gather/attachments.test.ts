import { Readable } from "node:stream";
import { expect, test } from "vitest";
import { sha256 } from "../../../../src/base";
import { gatherAttachments, heldToSizes } from "../../../../src/bundle/gather/attachments";
import type { Gathering } from "../../../../src/bundle/gather/download";
import type { Upstream } from "../../../../src/bundle/gather/upstreams";
import { Store } from "../../../../src/bundle/store";
import type { LockedImage } from "../../../../src/images/lock";
import type { Attachment } from "../../../../src/oci/attachments";
import { type Manifest, manifestOf } from "../../../../src/oci/content";
import { Meter } from "../../../../src/oci/meter";
import { Refusal } from "../../../../src/oci/registry/client";
import { scratchFolder } from "../../../support/cluster-file";

const subject = sha256("image");
const image = { source: "ghcr.io/acme/shop:1", sourceDigest: subject, platforms: [] };
const newStore = () => Store.open(scratchFolder(), new Meter(() => {}));

function referrer(name: string, size = 1, about = subject) {
  const layers = [{ mediaType: "text/plain", digest: sha256(name), size }];
  return manifestOf({ schemaVersion: 2, layers, subject: { digest: about } });
}
const listed = ({ descriptor }: Manifest): Attachment => ({ kind: "referrer", subject, digest: descriptor.digest });

async function gathered(held: Manifest[], list = held.map(listed), known?: object) {
  const manifest = async (digest: string) =>
    held.find(({ descriptor }) => descriptor.digest === digest) ?? Promise.reject(new Refusal(404, "no such manifest"));
  const source = { manifest, open: () => Promise.reject(new Error("no blob is needed")) };
  const upstream = { attachedTo: async (about: string) => list.filter((each) => each.subject === about) } as Upstream;
  const notes: string[] = [];
  const gathering = { store: await newStore(), note: (text: string) => void notes.push(text) } as Gathering;
  return { notes, ...(await gatherAttachments(gathering, image, known as LockedImage, source, async () => upstream)) };
}

test("a listed referrer that is gone, or is about another image, is left out with a note", async () => {
  const [sound, stray, gone] = [referrer("a"), referrer("b", 1, sha256("other")), referrer("c")];
  const { attachments, notes } = await gathered([sound, stray], [sound, sound, stray, gone].map(listed));
  expect(attachments).toEqual([listed(sound)]);
  expect(notes.map((text) => text.split(", but ")[1])).toEqual(["is none.", "is gone."]);
});

test("a tag that is attached to its own manifest ends the search", async () => {
  const signature = referrer("a");
  const { digest } = signature.descriptor;
  const list = [subject, digest].map((each): Attachment => ({ kind: "sig", subject: each, digest }));
  expect((await gathered([signature], list)).attachments).toHaveLength(2);
});

test("an image may have 500 attached manifests and 1 GiB, and no more", async () => {
  const many = Array.from({ length: 501 }, (_, index) => referrer(String(index)));
  expect((await gathered(many.slice(1))).attachments).toHaveLength(500);
  await expect(gathered(many)).rejects.toThrow(/shop:1\s+cause: they have more than 500 manifests/);
  await gathered([referrer("a", 2 ** 30)]);
  await expect(gathered([referrer("a", 2 ** 30), referrer("b")])).rejects.toThrow("they are larger than 1");
});

test("the lock is followed until it gains a platform, and what it names must still be there", async () => {
  const [old, added] = [referrer("a"), referrer("b")];
  const known = { ...image, attachments: [listed(old)] };
  expect((await gathered([old, added], undefined, known)).attachments).toEqual([listed(old)]);
  const otherPlatforms = { ...known, platforms: [{ digest: sha256("arm64") }] };
  expect((await gathered([old, added], undefined, otherPlatforms)).attachments).toHaveLength(2);
  await expect(gathered([added], undefined, known)).rejects.toThrow("add --update ghcr.io/acme/shop:1");
});

test.each([4, 6])("a blob of 5 bytes whose manifest states %d is refused", async (size) => {
  const blob = { digest: sha256("bytes"), size };
  const source = { manifest: async () => referrer("a"), open: async () => Readable.from([Buffer.from("bytes")]) };
  const fetching = (await newStore()).fetch(heldToSizes(source, [blob]), blob, "upstream");
  await expect(fetching).rejects.toThrow(`it does not have the ${size} bytes`);
});
