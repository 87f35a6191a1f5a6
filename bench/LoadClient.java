import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.net.InetSocketAddress;
import java.net.Socket;
import java.nio.ByteBuffer;
import java.time.Duration;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Random;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.atomic.AtomicReference;
import java.util.concurrent.locks.LockSupport;
import java.util.function.LongConsumer;
import java.util.stream.IntStream;
import java.util.stream.LongStream;

import com.fasterxml.jackson.databind.ObjectMapper;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.NewTopic;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.Callback;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.InvalidReplicationFactorException;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.ByteBufferDeserializer;

/**
 * Drives a server with Apache Kafka's own client. It takes one JSON command a line and answers each with
 * "reply ID JSON", so that one warm JVM serves every run. load-client.ts is the other end.
 */
public class LoadClient {
    private static final Duration PATIENCE = Duration.ofSeconds(60);
    private static final long MIN_PAUSE_NANOS = 250_000;
    private static final Map<String, String> QUICK_RETRIES = Map.of(
        "retry.backoff.ms", "5", "retry.backoff.max.ms", "5",
        "reconnect.backoff.ms", "5", "reconnect.backoff.max.ms", "5");

    public record Load(
        String bootstrap, String topic, int partitions, short replicas, int recordBytes,
        int producers, long first, long records, double recordsPerSecond,
        Map<String, String> topicSettings, Map<String, String> producer, Map<String, String> consumer) {}

    public record Command(int id, String action, Load load) {}

    public static void main(String[] args) throws IOException {
        var json = new ObjectMapper();
        var input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            var command = json.readValue(line, Command.class);
            Map<String, Object> reply;
            try {
                reply = Map.of("value", execute(command.action(), command.load()));
            } catch (Exception error) {
                reply = Map.of("error", error.toString());
            }
            System.out.print("reply " + command.id() + " " + json.writeValueAsString(reply) + "\n");
        }
    }

    private static Object execute(String action, Load load) throws Exception {
        return switch (action) {
            case "ping" -> 0;
            case "first-record" -> firstRecord(load);
            case "create" -> create(load);
            case "delete" -> delete(load);
            case "produce" -> produce(load);
            case "consume" -> consume(load);
            case "latency" -> latency(load);
            default -> throw new IllegalArgumentException("Unknown action " + action);
        };
    }

    /** Waits for a server that is starting. Returns the wall-clock time of its first acknowledgement. */
    private static double firstRecord(Load load) throws Exception {
        long deadline = System.nanoTime() + 2 * PATIENCE.toNanos();
        for (String address : load.bootstrap().split(",")) awaitListener(address, deadline);
        try (var admin = Admin.create(settings(load, QUICK_RETRIES));
             var producer = producer(load, QUICK_RETRIES)) {
            createTopic(admin, load, deadline);
            var acknowledged = producer.send(new ProducerRecord<>(load.topic(), 0, null, new byte[1]));
            producer.flush();
            acknowledged.get();
            return System.currentTimeMillis();
        }
    }

    private static void awaitListener(String address, long deadline) throws Exception {
        String[] hostAndPort = address.split(":");
        while (true) {
            try (var socket = new Socket()) {
                socket.connect(new InetSocketAddress(hostAndPort[0], Integer.parseInt(hostAndPort[1])), 1000);
                return;
            } catch (IOException refused) {
                if (System.nanoTime() > deadline) throw refused;
                Thread.sleep(5);
            }
        }
    }

    private static void createTopic(Admin admin, Load load, long deadline) throws Exception {
        var topic = new NewTopic(load.topic(), load.partitions(), load.replicas()).configs(load.topicSettings());
        while (true) {
            try {
                admin.createTopics(List.of(topic)).all().get();
                return;
            } catch (ExecutionException error) {
                boolean tooFewBrokersYet = error.getCause() instanceof InvalidReplicationFactorException;
                if (!tooFewBrokersYet || System.nanoTime() > deadline) throw error;
                Thread.sleep(5);
            }
        }
    }

    /** Returns once every partition's leader answers. */
    private static double create(Load load) throws Exception {
        try (var admin = Admin.create(settings(load, QUICK_RETRIES)); var consumer = consumer(load)) {
            createTopic(admin, load, System.nanoTime());
            consumer.assign(partitions(load));
            consumer.endOffsets(partitions(load), PATIENCE);
            return 0;
        }
    }

    private static double delete(Load load) throws Exception {
        try (var admin = Admin.create(settings(load, Map.of()))) {
            admin.deleteTopics(List.of(load.topic())).all().get();
            return 0;
        }
    }

    /** Returns the seconds from first send to last acknowledgement. */
    private static double produce(Load load) throws Exception {
        try (var writer = new Writer(load)) {
            long start = System.nanoTime();
            for (long n = 0; n < load.records(); n++) writer.send(load.first() + n);
            writer.flush();
            return secondsSince(start);
        }
    }

    /** Returns the seconds it took. */
    private static double consume(Load load) {
        try (var reader = new Reader(load, load.first() + load.records())) {
            long start = System.nanoTime();
            reader.readAll(n -> {});
            return secondsSince(start);
        }
    }

    /**
     * Sends at a fixed rate while another thread reads. A record's latency runs from when it was due to be sent, so
     * a stall counts against every record that it delays. Returns the median and the 99th percentile, in milliseconds.
     */
    private static List<Double> latency(Load load) throws Exception {
        double intervalNanos = 1e9 / load.recordsPerSecond();
        long[] latencies = new long[Math.toIntExact(load.records())];
        try (var reader = new Reader(load, load.first()); var writer = new Writer(load)) {
            long start = System.nanoTime();
            var reading = CompletableFuture.runAsync(() -> reader.readAll(n -> {
                int index = (int) (n - load.first());
                latencies[index] = System.nanoTime() - start - (long) (index * intervalNanos);
            }));
            try {
                for (int index = 0; index < latencies.length; index++) {
                    long earlyNanos = start + (long) (index * intervalNanos) - System.nanoTime();
                    if (earlyNanos > 0) LockSupport.parkNanos(Math.max(earlyNanos, MIN_PAUSE_NANOS));
                    writer.send(load.first() + index);
                }
                writer.flush();
            } finally {
                reading.get();
            }
        }
        // The first part goes on opening connections.
        long[] sorted = Arrays.stream(latencies).skip(latencies.length / 4).sorted().toArray();
        return List.of(sorted[sorted.length / 2] / 1e6, sorted[(int) (sorted.length * 0.99)] / 1e6);
    }

    /** Records are dealt to the producers in turn, and each deals its own to the partitions in turn. */
    private static int partitionOf(Load load, long n) {
        return (int) (n / load.producers() % load.partitions());
    }

    private static final class Writer implements AutoCloseable {
        private final Load load;
        private final List<KafkaProducer<byte[], byte[]>> producers;
        // send() has copied the value into a batch when it returns, so one array serves every record.
        private final ByteBuffer value;
        private final AtomicReference<Exception> failure = new AtomicReference<>();
        private final Callback noteFailure = (metadata, error) -> {
            if (error != null) failure.compareAndSet(null, error);
        };

        Writer(Load load) {
            this.load = load;
            value = ByteBuffer.allocate(load.recordBytes());
            producers = IntStream.range(0, load.producers()).mapToObj(index -> producer(load, Map.of())).toList();
            producers.forEach(producer -> producer.partitionsFor(load.topic()));
        }

        void send(long n) throws Exception {
            if (failure.get() != null) throw failure.get();
            Values.write(n, value);
            var record = new ProducerRecord<byte[], byte[]>(load.topic(), partitionOf(load, n), null, value.array());
            producers.get((int) (n % producers.size())).send(record, noteFailure);
        }

        void flush() throws Exception {
            producers.forEach(KafkaProducer::flush);
            if (failure.get() != null) throw failure.get();
        }

        @Override
        public void close() {
            producers.forEach(KafkaProducer::close);
        }
    }

    /** Checks the count, each producer's order in each partition, and every byte. */
    private static final class Reader implements AutoCloseable {
        private final Load load;
        private final KafkaConsumer<ByteBuffer, ByteBuffer> consumer;

        Reader(Load load, long expectedCount) {
            this.load = load;
            consumer = consumer(load);
            var partitions = partitions(load);
            consumer.assign(partitions);
            long stored = consumer.endOffsets(partitions, PATIENCE).values().stream().mapToLong(end -> end).sum();
            if (stored != expectedCount) consumer.close();
            check(stored == expectedCount, "The topic holds %d records, not %d", stored, expectedCount);
            partitions.forEach(partition -> consumer.seek(partition, load.first() / load.partitions()));
        }

        void readAll(LongConsumer onRecord) {
            int roundSize = load.producers() * load.partitions();
            long[] expected = LongStream.range(load.first(), load.first() + roundSize).toArray();
            for (long read = 0; read < load.records(); ) {
                var records = consumer.poll(PATIENCE);
                check(!records.isEmpty(), "No more records came after %d of %d", read, load.records());
                for (var record : records) {
                    long n = Values.numberOf(record.value(), load.recordBytes());
                    boolean isInPlace = n >= 0 && n < load.first() + load.records()
                        && partitionOf(load, n) == record.partition() && expected[(int) (n % roundSize)] == n;
                    check(isInPlace, "Wrong record at offset %d of partition %d", record.offset(), record.partition());
                    expected[(int) (n % roundSize)] += roundSize;
                    onRecord.accept(n);
                }
                read += records.count();
            }
        }

        @Override
        public void close() {
            consumer.close();
        }
    }

    private static KafkaProducer<byte[], byte[]> producer(Load load, Map<String, String> more) {
        var settings = settings(load, load.producer());
        settings.putAll(more);
        return new KafkaProducer<>(settings, new ByteArraySerializer(), new ByteArraySerializer());
    }

    private static KafkaConsumer<ByteBuffer, ByteBuffer> consumer(Load load) {
        var settings = settings(load, load.consumer());
        settings.put("allow.auto.create.topics", "false");
        return new KafkaConsumer<>(settings, new ByteBufferDeserializer(), new ByteBufferDeserializer());
    }

    private static Map<String, Object> settings(Load load, Map<String, String> given) {
        var settings = new HashMap<String, Object>(given);
        settings.put("bootstrap.servers", load.bootstrap());
        return settings;
    }

    private static List<TopicPartition> partitions(Load load) {
        return IntStream.range(0, load.partitions()).mapToObj(p -> new TopicPartition(load.topic(), p)).toList();
    }

    private static double secondsSince(long startNanos) {
        return (System.nanoTime() - startNanos) / 1e9;
    }

    private static void check(boolean holds, String message, long first, long second) {
        if (!holds) throw new IllegalStateException(String.format(message, first, second));
    }

    /** The value of record n is n itself, then a slice of seeded random words that n selects. */
    private static final class Values {
        private static final byte[] TEXT = randomWords(4 << 20);

        static void write(long n, ByteBuffer value) {
            int textBytes = value.capacity() - Long.BYTES;
            value.clear().putLong(n).put(TEXT, sliceStart(n, textBytes), textBytes);
        }

        /** Negative unless the value is that of some record. */
        static long numberOf(ByteBuffer value, int sizeBytes) {
            if (value == null || value.remaining() != sizeBytes) return -1;
            long n = value.getLong();
            int textBytes = sizeBytes - Long.BYTES;
            return n >= 0 && value.equals(ByteBuffer.wrap(TEXT, sliceStart(n, textBytes), textBytes)) ? n : -1;
        }

        private static int sliceStart(long n, int textBytes) {
            return Math.floorMod(n * 104_729, TEXT.length - textBytes);
        }

        private static byte[] randomWords(int sizeBytes) {
            var random = new Random(1);
            var words = new byte[256][];
            for (int i = 0; i < words.length; i++) {
                words[i] = new byte[3 + random.nextInt(10)];
                for (int j = 0; j < words[i].length; j++) words[i][j] = (byte) ('a' + random.nextInt(26));
            }
            var text = ByteBuffer.allocate(sizeBytes);
            while (text.remaining() > 16) text.put(words[random.nextInt(words.length)]).put((byte) ' ');
            return text.array();
        }
    }
}
