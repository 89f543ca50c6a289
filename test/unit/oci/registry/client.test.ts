import { expect, test } from "vitest";
import { sha256 } from "../../../../src/base";
import { OCI_INDEX, OCI_MANIFEST } from "../../../../src/oci/content";
import { Registry } from "../../../../src/oci/registry/client";
import { serve } from "../../../support/servers";

type Answer = [status: number, headers: Record<string, string>, manifests?: unknown];
const INDEX = { "content-type": OCI_INDEX };
const MORE = { ...INDEX, link: '<?page=2>; rel="next"' };
const entry = (name: string) => ({ mediaType: OCI_MANIFEST, digest: sha256(name), size: 1 });

async function referrersFrom(first: Answer, second: Answer = first) {
  const url = await serve((asked, reply) => {
    const [status, headers, manifests] = /referrers\/sha256:\w+\?page=2$/.test(asked.url ?? "") ? second : first;
    reply.writeHead(status, headers).end(JSON.stringify({ schemaVersion: 2, manifests }));
  });
  return new Registry(url, {}).repository("shop").referrers(sha256("image"));
}

test("every page of referrers is read, and a list that never ends or breaks off is an error", async () => {
  const first: Answer = [200, MORE, [entry("a")]];
  expect(await referrersFrom(first, [200, INDEX, [entry("b")]])).toEqual([entry("a"), entry("b")]);
  await expect(referrersFrom(first)).rejects.toThrow("more than 100 pages");
  await expect(referrersFrom(first, [404, {}])).rejects.toThrow("was refused");
});

test("no referrers, no referrers API, and no permission are told apart", async () => {
  expect(await referrersFrom([200, INDEX, null])).toEqual([]);
  expect(await referrersFrom([404, {}])).toBeUndefined();
  expect(await referrersFrom([200, { "content-type": "text/html" }])).toBeUndefined();
  await expect(referrersFrom([403, {}])).rejects.toThrow("was refused");
});

test.each([
  ["<html>Blocked</html>", {}, /not JSON/],
  ['{"tags":["a"]}', { link: '<tags/list>; rel="next"' }, /more than 1000 pages/],
])("a list of tags that is not whole is refused: %s", async (body, headers, message) => {
  const url = await serve((_, reply) => reply.writeHead(200, headers).end(body));
  await expect(new Registry(url, {}).repository("a").tags()).rejects.toThrow(message);
});
