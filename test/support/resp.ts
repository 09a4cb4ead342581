// Just enough of the Redis protocol (RESP2 and RESP3) for the proxy to tell messages apart.

export type RespValue = string | null | RespValue[];

export interface Frame {
  readonly bytes: Buffer;
  readonly value: RespValue;
}

/** Gives a function that takes a stream's chunks in order and returns the frames they complete. */
export function frameReader(): (chunk: Buffer) => Frame[] {
  let rest: Buffer = Buffer.alloc(0);
  return (chunk) => {
    rest = rest.length === 0 ? chunk : Buffer.concat([rest, chunk]);
    const frames: Frame[] = [];
    for (let read = parse(rest, 0); read; read = parse(rest, 0)) {
      frames.push({ bytes: rest.subarray(0, read.end), value: read.value });
      rest = rest.subarray(read.end);
    }
    return frames;
  };
}

/** Reads the value at `start`, or gives `undefined` if it has not all arrived. */
function parse(buffer: Buffer, start: number): { value: RespValue; end: number } | undefined {
  const lineEnd = buffer.indexOf('\r\n', start);
  if (lineEnd === -1) return undefined;
  const type = String.fromCharCode(buffer[start]!);
  const line = buffer.toString('utf8', start + 1, lineEnd);
  let end = lineEnd + 2;
  if (!'$=!*~>%'.includes(type)) return { value: line, end };

  const size = Number(line);
  if (size < 0) return { value: null, end };
  if ('$=!'.includes(type)) {
    if (buffer.length < end + size + 2) return undefined;
    return { value: buffer.toString('utf8', end, end + size), end: end + size + 2 };
  }
  const items: RespValue[] = [];
  while (items.length < (type === '%' ? 2 * size : size)) {
    const item = parse(buffer, end);
    if (!item) return undefined;
    items.push(item.value);
    end = item.end;
  }
  return { value: items, end };
}
