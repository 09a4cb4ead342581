package rlock.interop;

import com.google.gson.Gson;
import com.google.gson.JsonArray;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.lang.reflect.InvocationTargetException;
import java.nio.charset.StandardCharsets;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;

/**
 * Runs calls that arrive as lines of JSON on standard input, and answers on standard output.
 * Redisson's owner is the thread, so each request names the thread that must run it.
 */
public final class Driver {
  /** Each of {@code calls} is a method's name and its arguments, called on the last result. */
  private record Request(long id, String thread, List<JsonArray> calls) {}

  private record Reply(long id, Object value, String error) {}

  private static final Gson JSON = new Gson();

  public static void main(String[] args) throws IOException {
    var clients = new Clients();
    Map<String, ExecutorService> threads = new HashMap<>();
    var input = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line; (line = input.readLine()) != null; ) {
      var request = JSON.fromJson(line, Request.class);
      threads
          .computeIfAbsent(request.thread(), Driver::newThread)
          .execute(() -> System.out.println(answer(request, clients)));
    }
    // The test has gone, and threads may still be parked on locks.
    Runtime.getRuntime().halt(0);
  }

  private static ExecutorService newThread(String name) {
    return Executors.newSingleThreadExecutor(work -> new Thread(work, name));
  }

  private static String answer(Request request, Clients clients) {
    try {
      return JSON.toJson(new Reply(request.id(), Calls.follow(clients, request.calls()), null));
    } catch (InvocationTargetException thrown) {
      return JSON.toJson(new Reply(request.id(), null, thrown.getCause().toString()));
    } catch (ReflectiveOperationException | RuntimeException mistake) {
      return JSON.toJson(new Reply(request.id(), null, mistake.toString()));
    }
  }
}
