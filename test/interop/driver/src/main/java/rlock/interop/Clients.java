package rlock.interop;

import java.util.Arrays;
import java.util.Map;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.redisson.Redisson;
import org.redisson.api.RedissonClient;
import org.redisson.config.Config;

/** Where every chain of calls starts. */
public final class Clients {
  /** Equal settings share a client; {@code id} tells apart clients that are otherwise alike. */
  public record Settings(String id, String url, boolean cluster, long watchdogTimeout) {}

  private static final Set<String> PARKING_PLACES =
      Set.of("java.util.concurrent.Semaphore", "org.redisson.misc.ReclosableLatch");

  private final Map<Settings, RedissonClient> clients = new ConcurrentHashMap<>();

  public RedissonClient client(Settings settings) {
    return clients.computeIfAbsent(settings, Clients::connect);
  }

  public Contention contention(Settings settings) {
    return new Contention(client(settings));
  }

  /** Whether a thread has made its tries, and now sleeps until a message or a time-out. */
  public boolean isParked(String threadName) {
    return Thread.getAllStackTraces().entrySet().stream()
        .filter(thread -> thread.getKey().getName().equals(threadName))
        .flatMap(thread -> Arrays.stream(thread.getValue()))
        .anyMatch(frame -> PARKING_PLACES.contains(frame.getClassName()));
  }

  private static RedissonClient connect(Settings settings) {
    var config = new Config().setLockWatchdogTimeout(settings.watchdogTimeout());
    // Few idle connections, so that a client starts quickly. The rest is Redisson's default.
    if (settings.cluster()) {
      config.useClusterServers().addNodeAddress(settings.url()).setMasterConnectionMinimumIdleSize(2);
    } else {
      config.useSingleServer().setAddress(settings.url()).setConnectionMinimumIdleSize(2);
    }
    return Redisson.create(config);
  }
}
