import { renderInOrder } from "../../addons/order";
import type { Rendered } from "../../addons/render";
import { inParallel, messageOf } from "../../base";
import type { AddonSource } from "../../spec/schema/addon";
import type { LocatedSpec } from "../../spec/schema/cluster";

const AT_ONCE = 4;

/** One failure stops nothing else, so that a single run lists all that is wrong and keeps the rest. */
export class Attempts {
  readonly failures = new Set<string>();

  async each<T, R>(items: T[], name: (item: T) => string, work: (item: T) => Promise<R>): Promise<R[]> {
    const results: R[] = [];
    await inParallel(items, AT_ONCE, (item) =>
      work(item).then(
        (result) => results.push(result),
        (error: unknown) => {
          const message = messageOf(error);
          this.failures.add(
            message.includes(name(item)) || /disk is full/.test(message) ? message : `${name(item)}: ${message}`,
          );
        },
      ),
    );
    return results;
  }

  async addons(
    { addons }: LocatedSpec,
    render: (source: AddonSource, earlierApis: string[]) => Promise<Rendered | undefined>,
  ): Promise<Rendered[]> {
    const all = await renderInOrder(addons, async (source, apis) => {
      const [rendered] = await this.each(
        [source],
        ({ name }) => `the add-on ${name}`,
        () => render(source, apis),
      );
      return rendered;
    });
    return all.filter((each) => each !== undefined);
  }
}
