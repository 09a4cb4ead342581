package rlock.bench;

import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.Executor;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.stream.IntStream;
import java.util.stream.Stream;
import org.redisson.api.RCountDownLatch;
import org.redisson.api.RLock;
import org.redisson.api.RedissonClient;

/** What the callers of a row take. The fields are those of the Node workers' {@code Kind}. */
record Kind(String type, int limit, int size, int readsPerWrite) {
  private static final long PERMIT_LEASE_SECONDS = 30;
  private static final Executor WAITERS = Executors.newCachedThreadPool();

  /** Each call of the result waits for the lock, and gives the way to release it. */
  Callable<Runnable> open(RedissonClient redisson, String name) {
    return switch (type == null ? "plain" : type) {
      case "plain" -> holding(redisson.getLock(name));
      case "fair" -> holding(redisson.getFairLock(name));
      case "read" -> holding(redisson.getReadWriteLock(name).readLock());
      case "write" -> holding(redisson.getReadWriteLock(name).writeLock());
      case "multi" -> holding(redisson.getMultiLock(
          IntStream.range(0, size).mapToObj(n -> redisson.getLock(name + ":" + n)).toArray(RLock[]::new)));
      case "latch" -> counting(redisson.getCountDownLatch(name));
      case "nested" -> {
        var lock = redisson.getLock(name);
        yield () -> {
          lock.lock();
          lock.lock();
          return () -> {
            lock.unlock();
            lock.unlock();
          };
        };
      }
      case "fenced" -> {
        var lock = redisson.getFencedLock(name);
        yield () -> {
          lock.lockAndGetToken();
          return lock::unlock;
        };
      }
      case "semaphore" -> {
        var semaphore = redisson.getSemaphore(name);
        semaphore.trySetPermits(limit);
        yield () -> {
          semaphore.acquire();
          return semaphore::release;
        };
      }
      case "limiter", "permits" -> {
        var semaphore = redisson.getPermitExpirableSemaphore(name);
        semaphore.trySetPermits(limit);
        yield () -> {
          String permit = semaphore.acquire(PERMIT_LEASE_SECONDS, TimeUnit.SECONDS);
          return () -> semaphore.release(permit);
        };
      }
      default -> throw new IllegalArgumentException("No such kind: " + type);
    };
  }

  static Callable<Runnable> holding(RLock lock) {
    return () -> {
      lock.lock();
      return lock::unlock;
    };
  }

  private static void await(RCountDownLatch latch) {
    try {
      latch.await();
    } catch (InterruptedException interruption) {
      throw new IllegalStateException(interruption);
    }
  }

  /** Sets the latch and starts its waiters. The release counts down, and waits for them all. */
  private Callable<Runnable> counting(RCountDownLatch latch) {
    return () -> {
      if (!latch.trySetCount(size)) throw new IllegalStateException("The latch had not reached 0");
      // Each waiter has a thread, as each caller of a lock has.
      var waiters = Stream.generate(() -> CompletableFuture.runAsync(() -> await(latch), WAITERS))
          .limit(size)
          .toList();
      return () -> {
        for (int n = 1; n < size; n++) latch.countDown();
        if (waiters.stream().anyMatch(waiter -> waiter.isDone())) {
          throw new IllegalStateException("The latch opened early");
        }
        latch.countDown();
        waiters.forEach(waiter -> waiter.join());
      };
    };
  }
}
