import java.time.Duration;
import java.util.List;
import java.util.Map;

import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;

/**
 * Prints, for each of a number of new groups, the milliseconds from its only consumer's subscribe to its
 * first record. The arguments are the bootstrap addresses, that number and the group protocol. join.ts is the other end.
 */
public class JoinClient {
    private static final String TOPIC = "join";

    public static void main(String[] args) throws Exception {
        Map<String, Object> server = Map.of("bootstrap.servers", args[0]);
        try (var admin = Admin.create(server)) {
            admin.createTopics(List.of(new NewTopic(TOPIC, 1, (short) 1))).all().get();
        }
        try (var producer = new KafkaProducer<>(server, new StringSerializer(), new StringSerializer())) {
            producer.send(new ProducerRecord<>(TOPIC, "first")).get();
        }
        for (int round = 0; round < Integer.parseInt(args[1]); round++) {
            System.out.println(timeJoin(args[0], "group-" + round, args[2]));
        }
    }

    private static double timeJoin(String bootstrap, String group, String protocol) {
        Map<String, Object> settings = Map.of(
            "bootstrap.servers", bootstrap, "group.id", group, "auto.offset.reset", "earliest",
            "group.protocol", protocol);
        try (var consumer = new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer())) {
            long start = System.nanoTime();
            consumer.subscribe(List.of(TOPIC));
            var records = consumer.poll(Duration.ofSeconds(60));
            long end = System.nanoTime();
            if (records.count() != 1) throw new IllegalStateException("Got " + records.count() + " records, not 1");
            return (end - start) / 1e6;
        }
    }
}
