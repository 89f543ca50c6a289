import { type Document, isScalar, visit, YAMLParseError } from "yaml";

/**
 * For a document that was parsed with `uniqueKeys: false`. The parser's own check compares each key with every one
 * before it, which takes minutes on a table of 100,000.
 */
export function repeatedKeys(document: Document): YAMLParseError[] {
  const errors: YAMLParseError[] = [];
  visit(document, {
    Map(_key, { items }) {
      const seen = new Set<unknown>();
      for (const { value, range } of items.map(({ key }) => key).filter(isScalar)) {
        const [start = 0, end = start] = range ?? [];
        if (seen.has(value)) errors.push(new YAMLParseError([start, end], "DUPLICATE_KEY", "Map keys must be unique"));
        seen.add(value);
      }
    },
  });
  return errors;
}
