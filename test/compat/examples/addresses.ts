import { LOOPBACK } from './own-ports.js';

/** The host and port in a URL, or in ioredis's options. */
const ADDRESS =
  /(?<start>\b(?:rediss?|https?):\/\/(?:[^@'\s]*@)?)(?<inUrl>[\w.-]+)(?::\d+)?|host: '(?<inOptions>[^']+)', port: \d+/g;

/** Replaces each address in an example with the loopback port that `portOf` gives for its host. */
export async function withOwnAddresses(
  code: string,
  portOf: (host: string) => Promise<number>,
): Promise<string> {
  let rewritten = '';
  let from = 0;
  for (const { 0: address, index, groups } of code.matchAll(ADDRESS)) {
    const { start, inUrl, inOptions } = groups!;
    const port = await portOf(inUrl ?? inOptions!);
    rewritten += code.slice(from, index);
    rewritten += start ? `${start}${LOOPBACK}:${port}` : `host: '${LOOPBACK}', port: ${port}`;
    from = index + address.length;
  }
  return rewritten + code.slice(from);
}
