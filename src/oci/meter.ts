import { formatBytes } from "../base";

const SHOW_MS = 1000;

function formatSeconds(seconds: number): string {
  return seconds < 100 ? `${Math.ceil(seconds)} s` : `${Math.ceil(seconds / 60)} min`;
}

/** Counts bytes on their way, and shows the amount, the rate and the time left about once a second. */
export class Meter {
  done: number = 0;
  private total = 0;
  private started?: number;
  private shown = 0;

  constructor(private readonly show: (text: string) => void = () => {}) {}

  expect(bytes: number): void {
    this.total += bytes;
  }

  /** `skipped` is what an earlier try had moved. A try that fails is taken off the count again. */
  async *count(bytes: AsyncIterable<Buffer>, skipped: number = 0): AsyncGenerator<Buffer> {
    this.started ??= Date.now();
    let unfinished = skipped;
    this.done += skipped;
    try {
      for await (const chunk of bytes) {
        unfinished += chunk.length;
        this.done += chunk.length;
        if (Date.now() - this.shown >= SHOW_MS) {
          this.shown = Date.now();
          this.show(this.describe());
        }
        yield chunk;
      }
      unfinished = 0;
    } finally {
      this.done -= unfinished;
    }
  }

  describe(): string {
    const total = Math.max(this.total, this.done);
    const seconds = (Date.now() - (this.started ?? Date.now())) / 1000;
    const amount = `${formatBytes(this.done)} of ${formatBytes(total)}`;
    if (seconds < 0.5 || this.done === 0) return amount;
    const rate = this.done / seconds;
    return `${amount}, ${formatBytes(rate)}/s, ${formatSeconds((total - this.done) / rate)} left`;
  }
}
