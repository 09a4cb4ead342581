import { type Client, isCluster } from '../../../core/src/internal.js';
import { fail, type Finding, ok, unknown, warn } from './finding.js';
import { sample, type Server, serverIdFor } from './servers.js';

const CONNECTIONS = 8;
const NAMES = 32;

/** Whether whatever is between us and the servers keeps a lock, and its other keys, in one place. */
export async function checkProxy(
  client: Client,
  servers: readonly Server[],
  prefix: string,
): Promise<Finding> {
  if (isCluster(client))
    return ok('This is a cluster, and the client routes each lock by its slot.');
  const { probe, keys, info } = servers.find((server) => server.info.runId) ?? servers[0]!;
  const ids = await Promise.all(
    Array.from({ length: CONNECTIONS }, async () => {
      using fresh = probe.another();
      return await serverIdFor(fresh, keys.main);
    }),
  );
  if (new Set(ids.filter(Boolean)).size > 1) {
    return fail(
      'One name reaches different servers on different connections, so each can grant the same lock.',
      'Have the proxy send every connection to the one primary.',
    );
  }
  if (ids.includes(undefined)) {
    return unknown(
      'A script cannot read INFO, so the servers behind this address cannot be told apart.',
      'If there is a proxy, see that it sends each name to one primary, by its {hash tag}.',
    );
  }
  if (servers.length === 1) {
    const { port, path, sentinels } = client.options;
    const isForwarded = !path && !sentinels && String(port) !== info.fields.tcp_port;
    return ok(
      `Every name and connection that was tried reaches one server${isForwarded ? ', through a proxy or a mapped port' : ''}.`,
    );
  }
  const samples = Array.from({ length: NAMES }, () => sample(prefix).keys);
  const areApart = await Promise.all(
    samples.map(async ({ main, tokenCounter }) => {
      const [one, other] = await Promise.all(
        [main, tokenCounter].map((key) => serverIdFor(probe, key)),
      );
      return one && other && one !== other;
    }),
  );
  const found = `A proxy spreads the locks over ${servers.length} shards`;
  return areApart.includes(true)
    ? fail(
        `${found}, and sends the keys of one lock to different ones.`,
        'Turn on hash tags: hash_tag: "{}" in twemproxy, enable_hashtagging in Envoy.',
      )
    : warn(
        `${found}. If it moves names to another shard, their locks can be granted twice.`,
        'Keep the list of shards fixed. In twemproxy, leave auto_eject_hosts off.',
      );
}
