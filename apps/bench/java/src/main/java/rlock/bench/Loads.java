package rlock.bench;

import java.util.ArrayList;
import java.util.Objects;
import java.util.concurrent.Callable;
import java.util.concurrent.CyclicBarrier;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.TimeUnit;
import java.util.function.IntFunction;
import org.redisson.Redisson;
import org.redisson.api.RAtomicLong;
import org.redisson.api.RBucket;
import org.redisson.api.RedissonClient;
import org.redisson.client.codec.StringCodec;
import org.redisson.config.Config;

/** The loads of the Node workers, with a thread for each caller and Redisson's default settings. */
final class Loads {
  record Load(String name, int callers, long leadInMs, long durationMs, String counter) {}

  static final class Tally {
    long grants, calls, increments, mostInside, disturbedReads, commands;
    double longestWaitMs;
    boolean cutShort;

    void waited(double ms, boolean stillOpen) {
      if (ms <= longestWaitMs) return;
      longestWaitMs = ms;
      cutShort = stillOpen;
    }

    void add(Tally other) {
      grants += other.grants;
      calls += other.calls;
      increments += other.increments;
      mostInside = Math.max(mostInside, other.mostInside);
      disturbedReads += other.disturbedReads;
      waited(other.longestWaitMs, other.cutShort);
    }
  }

  private interface Caller {
    void run(int index, Callable<Runnable> lock, Tally tally) throws Exception;
  }

  private final ExecutorService threads = Executors.newCachedThreadPool();
  private final CommandCounter commands = new CommandCounter();
  private final RedissonClient locks;
  private final RedissonClient guardedWork;
  private final Kind kind;
  private volatile long start, end;

  Loads(int port, Kind kind) {
    this.kind = kind;
    var counted = configFor(port);
    counted.setNettyHook(commands);
    locks = Redisson.create(counted);
    guardedWork = Redisson.create(configFor(port));
  }

  void close() {
    locks.shutdown(0, 5, TimeUnit.SECONDS);
    guardedWork.shutdown(0, 5, TimeUnit.SECONDS);
    threads.shutdown();
  }

  private static Config configFor(int port) {
    var config = new Config();
    config.useSingleServer().setAddress("redis://127.0.0.1:" + port);
    return config;
  }

  Tally distinct(Load load) throws Exception {
    return run(load, index -> load.name() + "-" + index, (index, lock, tally) -> {
      do {
        lock.call().run();
      } while (endedInSlice(tally));
    });
  }

  Tally hot(Load load) throws Exception {
    RBucket<String> counter = guardedWork.getBucket(load.counter(), StringCodec.INSTANCE);
    RAtomicLong inside = guardedWork.getAtomicLong(load.counter());
    var readLock = Kind.holding(locks.getReadWriteLock(load.name()).readLock());
    return run(load, index -> load.name(), (index, lock, tally) -> {
      int turn = index;
      do {
        boolean reading = turn++ % (kind.readsPerWrite() + 1) > 0;
        long askedAt = System.nanoTime();
        Runnable release = (reading ? readLock : lock).call();
        try {
          long now = System.nanoTime();
          tally.waited((Math.min(now, end) - askedAt) / 1e6, now > end);
          if (now <= end) {
            if (reading) {
              if (!Objects.equals(counter.get(), counter.get())) tally.disturbedReads++;
            } else if (kind.limit() > 0) {
              tally.mostInside = Math.max(tally.mostInside, inside.incrementAndGet());
              inside.decrementAndGet();
            } else {
              String seen = counter.get();
              counter.set(Long.toString(seen == null ? 1 : Long.parseLong(seen) + 1));
            }
            if (!reading) tally.increments++;
          }
        } finally {
          release.run();
        }
      } while (endedInSlice(tally));
    });
  }

  private boolean endedInSlice(Tally tally) {
    tally.calls++;
    long now = System.nanoTime();
    if (now > end) return false;
    if (now >= start) tally.grants++;
    return true;
  }

  /** The clock starts once every thread stands ready. */
  private Tally run(Load load, IntFunction<String> nameOf, Caller caller) throws Exception {
    var ready = new CyclicBarrier(load.callers(), () -> {
      start = System.nanoTime() + load.leadInMs() * 1_000_000;
      end = start + load.durationMs() * 1_000_000;
    });
    var callers = new ArrayList<Callable<Tally>>();
    for (int n = 0; n < load.callers(); n++) {
      int index = n;
      var lock = kind.open(locks, nameOf.apply(n));
      callers.add(() -> {
        var tally = new Tally();
        ready.await();
        caller.run(index, lock, tally);
        return tally;
      });
    }
    commands.sent.reset();
    var total = new Tally();
    for (var done : threads.invokeAll(callers)) total.add(done.get());
    total.commands = commands.sent.sum();
    return total;
  }
}
