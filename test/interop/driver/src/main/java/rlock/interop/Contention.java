package rlock.interop;

import java.util.Collections;
import java.util.concurrent.Callable;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Executors;
import java.util.concurrent.locks.Lock;
import org.redisson.api.RBucket;
import org.redisson.api.RedissonClient;
import org.redisson.client.codec.StringCodec;

/** Threads that take one lock without pause, and count by a read and a write that it guards. */
public final class Contention {
  /** The counter holds the count, the changes of language, and the language that wrote last. */
  public record Job(
      String kind, String name, String counter, int callers, int total, int changes) {}

  private final RedissonClient redisson;

  Contention(RedissonClient redisson) {
    this.redisson = redisson;
  }

  /** Runs until the total and the changes are reached, and gives the increments made here. */
  public int count(Job job) throws InterruptedException, ExecutionException {
    var pool = Executors.newFixedThreadPool(job.callers());
    try {
      Callable<Integer> caller = () -> countAlone(job);
      int increments = 0;
      for (var done : pool.invokeAll(Collections.nCopies(job.callers(), caller))) {
        increments += done.get();
      }
      return increments;
    } finally {
      pool.shutdown();
    }
  }

  private int countAlone(Job job) throws ReflectiveOperationException {
    Lock lock = lockFor(job);
    RBucket<String> counter = redisson.getBucket(job.counter(), StringCodec.INSTANCE);
    for (int increments = 0; ; increments++) {
      lock.lock();
      try {
        String[] fields = counter.get().split(" ");
        int count = Integer.parseInt(fields[0]);
        int changed = Integer.parseInt(fields[1]);
        if (count >= job.total() && changed >= job.changes()) return increments;
        int change = fields[2].equals("Node") ? 1 : 0;
        counter.set((count + 1) + " " + (changed + change) + " Java");
      } finally {
        lock.unlock();
      }
    }
  }

  private Lock lockFor(Job job) throws ReflectiveOperationException {
    return switch (job.kind()) {
      case "reentrant" -> redisson.getLock(job.name());
      case "fenced" -> fencedLock(job.name());
      case "fair" -> redisson.getFairLock(job.name());
      case "write" -> redisson.getReadWriteLock(job.name()).writeLock();
      default -> throw new IllegalArgumentException("No such kind: " + job.kind());
    };
  }

  /** By reflection, because the oldest Redisson that this is compiled against has none. */
  private Lock fencedLock(String name) throws ReflectiveOperationException {
    return (Lock)
        RedissonClient.class.getMethod("getFencedLock", String.class).invoke(redisson, name);
  }
}
