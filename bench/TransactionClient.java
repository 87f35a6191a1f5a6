import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.time.Duration;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.Map;
import java.util.concurrent.Callable;
import java.util.concurrent.Executors;
import java.util.stream.IntStream;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;

/** Commits small transactions as fast as it can, and reads them back. transactions.ts is the other end. */
public class TransactionClient {
    private static final int PARTITIONS = 3;
    private static final byte[] VALUE = new byte[100];

    public static void main(String[] args) throws Exception {
        var json = new ObjectMapper();
        var input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null;) {
            JsonNode command = json.readTree(line);
            Map<String, Object> reply;
            try {
                reply = Map.of("value", command.get("action").asText().equals("ping") ? 0 : measure(command));
            } catch (Exception error) {
                reply = Map.of("error", error.toString());
            }
            System.out.println("reply " + command.get("id") + " " + json.writeValueAsString(reply));
        }
    }

    private static Map<String, Double> measure(JsonNode command) throws Exception {
        String bootstrap = command.get("bootstrap").asText();
        String topic = "transactions-" + command.get("id");
        double seconds = command.get("seconds").asDouble();
        try (var admin = Admin.create(Map.of("bootstrap.servers", bootstrap))) {
            admin.createTopics(List.of(new NewTopic(topic, PARTITIONS, (short) 3))).all().get();
        }
        var producers = new ArrayList<KafkaProducer<byte[], byte[]>>();
        var threads = Executors.newCachedThreadPool();
        var commitsMs = new ArrayList<Double>();
        try {
            var loops = new ArrayList<Callable<List<Double>>>();
            for (int index = 0; index < command.get("producers").asInt(); index++) {
                Map<String, Object> settings = Map.of("bootstrap.servers", bootstrap, "transactional.id", topic + "-" + index);
                var producer = new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer());
                producers.add(producer);
                producer.initTransactions();
                // This one opens the connections, and is not counted.
                commitOne(producer, topic);
                loops.add(() -> commitFor(producer, topic, seconds));
            }
            for (var loop : threads.invokeAll(loops)) commitsMs.addAll(loop.get());
        } finally {
            threads.shutdown();
            producers.forEach(KafkaProducer::close);
        }
        expectRecords(bootstrap, topic, (commitsMs.size() + producers.size()) * PARTITIONS);
        Collections.sort(commitsMs);
        return Map.of(
            "perSecond", commitsMs.size() / seconds,
            "p50Ms", commitsMs.get(commitsMs.size() / 2),
            "p99Ms", commitsMs.get(commitsMs.size() * 99 / 100));
    }

    private static List<Double> commitFor(KafkaProducer<byte[], byte[]> producer, String topic, double seconds) {
        var commitsMs = new ArrayList<Double>();
        long end = System.nanoTime() + (long) (seconds * 1e9);
        while (System.nanoTime() < end) commitsMs.add(commitOne(producer, topic));
        return commitsMs;
    }

    /** Returns the milliseconds that the commit took, which include sending the records. */
    private static double commitOne(KafkaProducer<byte[], byte[]> producer, String topic) {
        producer.beginTransaction();
        for (int partition = 0; partition < PARTITIONS; partition++) {
            producer.send(new ProducerRecord<>(topic, partition, null, VALUE));
        }
        long start = System.nanoTime();
        producer.commitTransaction();
        return (System.nanoTime() - start) / 1e6;
    }

    private static void expectRecords(String bootstrap, String topic, int expected) {
        Map<String, Object> settings = Map.of(
            "bootstrap.servers", bootstrap, "isolation.level", "read_committed", "auto.offset.reset", "earliest");
        try (var consumer = new KafkaConsumer<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer())) {
            consumer.assign(IntStream.range(0, PARTITIONS).mapToObj(at -> new TopicPartition(topic, at)).toList());
            int count = 0;
            for (int more = 1; count < expected && more > 0; count += more) {
                more = consumer.poll(Duration.ofSeconds(30)).count();
            }
            if (count != expected) throw new IllegalStateException("Read " + count + " records, not " + expected);
        }
    }
}
