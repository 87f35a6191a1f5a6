import static java.nio.charset.StandardCharsets.UTF_8;

import com.fasterxml.jackson.core.StreamWriteFeature;
import com.fasterxml.jackson.databind.json.JsonMapper;

/** Has Jackson read each line of JSON and write it anew. The fast writer prints doubles as Java does from 19 on. */
public class JacksonKeys {
  public static void main(String[] args) throws Exception {
    var mapper = JsonMapper.builder().enable(StreamWriteFeature.USE_FAST_DOUBLE_WRITER).build();
    for (String line : new String(System.in.readAllBytes(), UTF_8).split("\n")) {
      System.out.write(mapper.writeValueAsBytes(mapper.readTree(line.getBytes(UTF_8))));
      System.out.write('\n');
    }
    System.out.flush();
  }
}
