// An HTTP handler for Covey's steps and jobs, with nothing but the JDK (11 or later):
//
//   java examples/handlers/Handler.java 8080
//   covey node -Dprocess.shout.steps=upper -Dstep.upper.url=http://127.0.0.1:8080/upper

import com.sun.net.httpserver.HttpExchange;
import com.sun.net.httpserver.HttpServer;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.URLDecoder;
import java.nio.charset.StandardCharsets;
import java.util.Locale;
import java.util.concurrent.Executors;

public class Handler {
  public static void main(String[] arguments) throws IOException {
    // Without this, each answer that has a body waits 40 ms for an acknowledgement.
    System.setProperty("sun.net.httpserver.nodelay", "true");
    var address = new InetSocketAddress("127.0.0.1", Integer.parseInt(arguments[0]));
    HttpServer server = HttpServer.create(address, 0);
    server.createContext("/upper", Handler::step);
    server.createContext("/ship", Handler::job);
    server.setExecutor(Executors.newCachedThreadPool());
    server.start();
  }

  /** A step: the answer is the next document. */
  static void step(HttpExchange exchange) throws IOException {
    String document = body(exchange);
    if (document.isBlank()) {
      answer(exchange, 422, "the document is empty");
    } else {
      answer(exchange, 200, document.toUpperCase(Locale.ROOT));
    }
  }

  /** A job: only the status counts. */
  static void job(HttpExchange exchange) throws IOException {
    String escaped = exchange.getRequestHeaders().getFirst("Covey-Key");
    String key = URLDecoder.decode(escaped, StandardCharsets.UTF_8);
    System.out.println("shipping " + key + ": " + body(exchange));
    answer(exchange, 200, "shipped");
  }

  static String body(HttpExchange exchange) throws IOException {
    return new String(exchange.getRequestBody().readAllBytes(), StandardCharsets.UTF_8);
  }

  static void answer(HttpExchange exchange, int status, String text) throws IOException {
    byte[] bytes = text.getBytes(StandardCharsets.UTF_8);
    exchange.sendResponseHeaders(status, bytes.length);
    try (var out = exchange.getResponseBody()) {
      out.write(bytes);
    }
  }
}
