import java.time.Duration;
import java.util.*;
import java.util.concurrent.ExecutionException;
import org.apache.kafka.clients.consumer.*;
import org.apache.kafka.clients.producer.*;
import org.apache.kafka.common.serialization.*;

/**
 * Takes the bootstrap address, and then cases as NAME,CA_FILE,MECHANISM,USER,PASSWORD,TOPIC,GROUP. For each it produces
 * the name, reads it back in the group, and prints NAME=ok or NAME=the exception.
 */
public class SecureClients {
  public static void main(String[] args) {
    for (String text : Arrays.copyOfRange(args, 1, args.length)) {
      String[] parts = text.split(",");
      String outcome = "ok";
      try {
        roundTrip(settings(args[0], parts), parts[0], parts[5]);
      } catch (Exception error) {
        outcome = (error instanceof ExecutionException ? error.getCause() : error).getClass().getSimpleName();
      }
      System.out.println(parts[0] + "=" + outcome);
    }
  }

  static Map<String, Object> settings(String bootstrap, String[] parts) {
    String module = parts[2].equals("PLAIN") ? "plain.PlainLoginModule" : "scram.ScramLoginModule";
    String login = " required username=\"" + parts[3] + "\" password=\"" + parts[4] + "\";";
    return Map.of(
        "bootstrap.servers", bootstrap,
        "security.protocol", "SASL_SSL",
        "ssl.truststore.type", "PEM",
        "ssl.truststore.location", parts[1],
        "sasl.mechanism", parts[2],
        "sasl.jaas.config", "org.apache.kafka.common.security." + module + login,
        "group.id", parts[6],
        "auto.offset.reset", "earliest");
  }

  static void roundTrip(Map<String, Object> settings, String value, String topic) throws Exception {
    try (var producer = new KafkaProducer<>(settings, new StringSerializer(), new StringSerializer())) {
      producer.send(new ProducerRecord<>(topic, value)).get();
    }
    try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
      consumer.subscribe(List.of(topic));
      for (int poll = 0; poll < 300; poll++) {
        for (var record : consumer.poll(Duration.ofMillis(100))) {
          if (!record.value().equals(value)) continue;
          consumer.commitSync();
          return;
        }
      }
    }
    throw new IllegalStateException("The record never came");
  }
}
