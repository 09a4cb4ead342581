// ioredis's own errors have no codes, so they are told apart by their names and their words.

/** Whether Redis itself sent this error. */
export function isReplyError(error: unknown): boolean {
  return (error as Error).name === 'ReplyError';
}

/** ioredis has stopped reconnecting. A client of ours is connected again in a moment. */
export function isEnded(text: string): boolean {
  return /^(Connection is closed|All sentinels are unreachable)/.test(text);
}

/** ioredis counts its retries, where we go by the time that is left. */
export function isOutOfRetries(text: string): boolean {
  return /^(Too many Cluster redirections|Reached the max retries)/.test(text);
}
