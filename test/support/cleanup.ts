const pending = new Set<() => Promise<void>>();

/** Has `stop` called when the spec file ends, unless the returned function has run it by then. */
export function stopAtEnd(stop: () => Promise<void>): () => Promise<void> {
  let stopped: Promise<void> | undefined;
  const stopOnce = () => {
    pending.delete(stopOnce);
    return (stopped ??= stop());
  };
  pending.add(stopOnce);
  return stopOnce;
}

/** Stops whatever is still running, newest first. */
export async function stopEverything(): Promise<void> {
  for (const stop of [...pending].reverse()) await stop();
}
