// SSH's binary form, in which a field is its length and then its bytes.

export function uint32(value: number): Buffer {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32BE(value);
  return bytes;
}

export function fields(...values: (string | Buffer)[]): Buffer {
  return Buffer.concat(values.flatMap((value) => [uint32(Buffer.byteLength(value)), Buffer.from(value)]));
}

export class Reader {
  at: number = 0;

  constructor(private readonly bytes: Buffer) {}

  take(count: number): Buffer {
    if (this.at + count > this.bytes.length) throw new Error("it is cut short");
    this.at += count;
    return this.bytes.subarray(this.at - count, this.at);
  }

  field(): Buffer {
    return this.take(this.take(4).readUInt32BE());
  }

  rest(): Buffer[] {
    const all: Buffer[] = [];
    while (this.at < this.bytes.length) all.push(this.field());
    return all;
  }
}
