export interface ReplicaInfo {
  /** Replicas behind one NAT are listed under one address, so each later one gets a `+`. */
  readonly address: string;
  /** Otherwise it is still being sent the primary's data. */
  readonly isOnline: boolean;
  /** How much of the primary's writes it has acknowledged. */
  readonly offset: number;
  /** Whole seconds since its last acknowledgement. A healthy replica sends one every second. */
  readonly silentSeconds: number;
}

/** What locks need of the reply to INFO. A field that a service leaves out counts as harmless. */
export interface ServerInfo {
  /** Every field, as the server wrote it. */
  readonly fields: Readonly<Partial<Record<string, string>>>;
  /** New each time that a server starts. */
  readonly runId: string | undefined;
  readonly uptimeSeconds: number;
  readonly isReplica: boolean;
  readonly replicas: readonly ReplicaInfo[];
  /** Whether it has had a replica lately, or has been one. */
  readonly isReplicated: boolean;
  readonly replicationId: string | undefined;
  /** For a promoted replica, the `replicationId` of the primary that it followed. */
  readonly formerReplicationId: string | undefined;
  /** Whether it has been sent a primary's writes since it started. Redis 6.2 does not say. */
  readonly hasFollowed: boolean;
  readonly offset: number;
  /** The `maxmemory-policy`, if it lets the server evict keys and there is a limit to reach. */
  readonly evictionPolicy: string | undefined;
  readonly usedBytes: number;
  readonly maxBytes: number;
  readonly evictedKeys: number;
}

export function parseInfo(text: string): ServerInfo {
  const fields: Partial<Record<string, string>> = {};
  const replicas: ReplicaInfo[] = [];
  for (const [, name = '', value = ''] of text.matchAll(/^(\w+):(.*)/gm)) {
    fields[name] ??= value;
    if (/^slave\d+$/.test(name)) replicas.push(parseReplica(value, replicas));
  }
  const count = (name: string): number => Number(fields[name]) || 0;
  const policy = fields.maxmemory_policy;
  const maxBytes = count('maxmemory');
  return {
    fields,
    runId: fields.run_id,
    uptimeSeconds: count('uptime_in_seconds'),
    isReplica: fields.role === 'slave',
    replicas,
    isReplicated: replicas.length > 0 || count('repl_backlog_active') === 1,
    replicationId: fields.master_replid,
    formerReplicationId: fields.master_replid2,
    hasFollowed: count('total_net_repl_input_bytes') > 0,
    offset: count('master_repl_offset'),
    evictionPolicy: maxBytes > 0 && policy !== 'noeviction' ? policy : undefined,
    usedBytes: count('used_memory') - count('mem_not_counted_for_evict'),
    maxBytes,
    evictedKeys: count('evicted_keys'),
  };
}

function parseReplica(line: string, earlier: readonly ReplicaInfo[]): ReplicaInfo {
  const fields = new URLSearchParams(line.replaceAll(',', '&'));
  let address = `${fields.get('ip')}:${fields.get('port')}`;
  while (earlier.some((it) => it.address === address)) address += '+';
  return {
    address,
    isOnline: fields.get('state') === 'online',
    offset: Number(fields.get('offset')),
    silentSeconds: Number(fields.get('lag')),
  };
}
