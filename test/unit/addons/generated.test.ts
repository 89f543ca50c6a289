import { execFileSync } from "node:child_process";
import { compareSync, hashSync } from "bcryptjs";
import { expect, test } from "vitest";
import {
  expiryIn,
  formatKept,
  generatedIn,
  liveValue,
  nextValues,
  parseKept,
  withValues,
} from "../../../src/addons/generated";
import { sha256 } from "../../../src/base";
import { fc } from "../../support/property";

const DAY = 86_400_000;
const secret = (fields, name = "s") => ({ apiVersion: "v1", kind: "Secret", metadata: { name }, ...fields });
const encoded = (data: object) =>
  secret({ data: Object.fromEntries(Object.entries(data).map(([key, text]) => [key, btoa(text)])) });

/** What is deployed when the cluster has `old`, and the chart now renders `fresh` and then `twin`. */
function deployed(old, fresh, twin, now = Date.now()) {
  const places = generatedIn([fresh], [twin]);
  const kept = nextValues(places, Object.fromEntries(places.map((place) => [place.id, liveValue(old, place)])), now);
  return withValues([fresh], places, ({ id }) => parseKept(formatKept(kept))[id].value)[0];
}

let counter = 0;
const random = () => sha256(`${counter++}`).slice(7, 23);

/** Installs what `chart` renders from `before`, and then upgrades it to `after`. */
function upgraded(chart, before, after) {
  const run = (values, old) => {
    const [fresh, twin] = [chart(values), chart(values)];
    const places = generatedIn([fresh], [twin]);
    const kept = nextValues(places, old, Date.now());
    return { kept, object: withValues([fresh], places, ({ id }) => kept[id].value)[0] };
  };
  const first = run(before, {});
  return [first.object, run(after, first.kept).object];
}

test("a password that stands in several places stays one, also in a new place", () => {
  const chart = ({ user, more }) => {
    const password = random();
    return secret({
      stringData: { password, url: `db://${user}:${password}@db/x`, ...(more && { more: `p: "${password}"` }) },
    });
  };
  const [{ stringData: was }, { stringData: is }] = upgraded(chart, { user: "a" }, { user: "b", more: true });
  expect(is).toEqual({ password: was.password, url: `db://b:${was.password}@db/x`, more: `p: "${was.password}"` });
});

test("variables and flags keep their values when others come before them, and get a changed setting", () => {
  const chart = ({ first, mode }) => {
    const env = [...first, "A", "B"].map((name) => ({ name, value: random() }));
    return secret({ spec: { env, args: [...first, `--mode=${mode}/${random()}`, "--key", random()] } });
  };
  const [{ spec: was }, { spec: is }] = upgraded(chart, { first: [], mode: "one" }, { first: ["C"], mode: "two" });
  expect([is.env.slice(1), is.args.slice(1)]).toEqual([was.env, was.args.map((each) => each.replace("one", "two"))]);
});

test("a hash follows the user's password, and stays with a made-up one", () => {
  const chart = ({ given }) => {
    const password = random();
    return secret({ stringData: { password, own: hashSync(password, 4), users: `admin:${hashSync(given, 4)}` } });
  };
  const [{ stringData: was }, { stringData: is }] = upgraded(chart, { given: "old" }, { given: "new" });
  expect([is.password, is.own, compareSync("new", is.users.slice(6))]).toEqual([was.password, was.own, true]);
});

function certificate(name: string) {
  const args = `req -x509 -newkey ed25519 -nodes -keyout - -days 365 -subj /CN=x -addext subjectAltName=DNS:${name}`;
  const [key, crt] = execFileSync("openssl", args.split(" "), { encoding: "utf8", stdio: "pipe" }).split(
    /(?=-----BEGIN CERT)/,
  );
  return { key, crt };
}

test("a password is kept, whatever it holds", () => {
  const passwords = fc.uniqueArray(fc.stringMatching(/^[!-~]{12,20}$/), { minLength: 3, maxLength: 3 });
  fc.assert(
    fc.property(passwords, (three) => {
      const [old, fresh, twin] = three.map((password) => encoded({ password }));
      expect(deployed(old, fresh, twin)).toEqual(old);
    }),
  );
});

test("a config file keeps its password, and gets its new settings", () => {
  const words = fc.uniqueArray(fc.stringMatching(/^[A-Za-z0-9]{16}$/), { minLength: 3, maxLength: 3 });
  fc.assert(
    fc.property(words, ([old, fresh, twin]) => {
      const file = (word: string, more = "", host = "a") =>
        encoded({ c: `${more}url: db://app:${word}@${host}\nkey: ${word}1\n` });
      const changed = (word: string) => file(word, "debug: true\n", "b");
      expect(deployed(changed(old), changed(fresh), changed(twin))).toEqual(changed(old));
      const words = [old, twin, fresh, twin];
      expect(upgraded((make) => make(words.shift()), file, changed)).toEqual([file(old), changed(old)]);
    }),
  );
});

test("stringData is read back from the cluster's data", () => {
  const [fresh, twin] = ["b", "c"].map((password) => secret({ stringData: { password } }));
  expect(deployed(encoded({ password: "a" }), fresh, twin).stringData).toEqual({ password: "a" });
});

test("a certificate and its key are kept, until its names change or it nears its end, and the password stays even then", () => {
  const made = (name: string, password: string) => encoded({ ...certificate(name), password });
  const [old, fresh, twin] = ["1", "2", "3"].map((password) => made("a.test", password));
  const renewed = (to) => ({ ...to, data: { ...to.data, password: old.data.password } });
  expect(deployed(old, fresh, twin, Date.now() + 330 * DAY)).toEqual(old);
  expect(deployed(old, fresh, twin, Date.now() + 340 * DAY)).toEqual(renewed(fresh));
  expect([330, 340].map((days) => !!expiryIn({ crt: { value: old.data.crt } }, Date.now() + days * DAY))).toEqual([
    false,
    true,
  ]);
  const other = made("b.test", "2");
  expect(deployed(old, other, made("b.test", "3"))).toEqual(renewed(other));
});

test("a checksum in a pod's annotations follows a change, so that the pod restarts", () => {
  const [old, fresh, twin] = ["1", "2", "3"].map((sum) => ({
    ...{ apiVersion: "apps/v1", kind: "Deployment", metadata: { name: "d" } },
    spec: { template: { metadata: { annotations: { sum } } } },
  }));
  expect(deployed(old, fresh, twin)).toEqual(fresh);
});

test("a made-up name has the same place in every run", () => {
  const ids = (a: string, b: string) => generatedIn([secret({}, a)], [secret({}, b)]).map(({ id }) => id);
  expect([ids("a", "b"), ids("c", "d")]).toEqual([["Secret #1 metadata.name"], ["Secret #1 metadata.name"]]);
});

test("values of a later format are refused", () => {
  expect(() => parseKept('{"format":2}')).toThrow("it has format 2");
});
