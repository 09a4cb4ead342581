package rlock.interop;

import com.google.gson.Gson;
import com.google.gson.JsonArray;
import com.google.gson.JsonElement;
import java.lang.reflect.Method;
import java.util.List;
import java.util.concurrent.TimeUnit;
import java.util.stream.IntStream;

/** Calls methods by name, so that one driver serves versions of Redisson whose APIs differ. */
final class Calls {
  private static final Gson JSON = new Gson();

  static Object follow(Object start, List<JsonArray> calls) throws ReflectiveOperationException {
    Object result = start;
    for (JsonArray call : calls) {
      result = invoke(result, call.get(0).getAsString(), call.asList().subList(1, call.size()));
    }
    return result;
  }

  private static Object invoke(Object target, String name, List<JsonElement> args)
      throws ReflectiveOperationException {
    for (Method method : target.getClass().getMethods()) {
      Class<?>[] types = method.getParameterTypes();
      if (method.getName().equals(name)
          && types.length == args.size()
          && IntStream.range(0, types.length).allMatch(i -> fits(args.get(i), types[i]))) {
        return method.invoke(
            target,
            IntStream.range(0, types.length)
                .mapToObj(i -> JSON.fromJson(args.get(i), types[i]))
                .toArray());
      }
    }
    throw new NoSuchMethodException(target.getClass().getSimpleName() + "." + name + args);
  }

  private static boolean fits(JsonElement arg, Class<?> type) {
    if (arg.isJsonObject()) return type.isRecord();
    if (arg.getAsJsonPrimitive().isNumber()) return type == int.class || type == long.class;
    return type == String.class || type == TimeUnit.class;
  }
}
