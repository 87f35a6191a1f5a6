import static java.nio.charset.StandardCharsets.UTF_8;

import java.time.Duration;
import java.util.ArrayList;
import java.util.Collection;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.FutureTask;

import org.apache.kafka.clients.consumer.CommitFailedException;
import org.apache.kafka.clients.consumer.ConsumerRebalanceListener;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.errors.RebalanceInProgressException;

/** A member of a group, which polls on a thread of its own and reports all that happens to it. */
class Member implements ConsumerRebalanceListener {
    private final String name;
    private final KafkaConsumer<String, String> consumer;
    private final FutureTask<Void> loop;
    private volatile boolean leaving;

    Member(String name, KafkaConsumer<String, String> consumer, String topic, boolean commitsItself) {
        this.name = name;
        this.consumer = consumer;
        loop = new FutureTask<>(() -> consume(topic, commitsItself), null);
        new Thread(loop).start();
    }

    /** Throws whatever ended the loop early. */
    void leave() throws InterruptedException, ExecutionException {
        leaving = true;
        loop.get();
    }

    @Override
    public void onPartitionsAssigned(Collection<TopicPartition> partitions) {
        report("assigned", partitions);
    }

    @Override
    public void onPartitionsRevoked(Collection<TopicPartition> partitions) {
        report("revoked", partitions);
    }

    private void consume(String topic, boolean commitsItself) {
        try (consumer) {
            consumer.subscribe(List.of(topic), this);
            while (!leaving) {
                var records = consumer.poll(Duration.ofMillis(100));
                records.forEach(Member::report);
                if (commitsItself && !records.isEmpty()) commit(records);
            }
        } catch (RuntimeException error) {
            error.printStackTrace();
            throw error;
        }
    }

    private void commit(ConsumerRecords<String, String> records) {
        try {
            consumer.commitSync(records.nextOffsets());
        } catch (CommitFailedException | RebalanceInProgressException refused) {
            // The partition's next owner reads these records again.
            return;
        }
        for (var partition : records.partitions()) {
            Adapter.emit(Map.of(
                "event", "committed", "partition", partition.partition(),
                "from", records.records(partition).get(0).offset(),
                "offset", records.nextOffsets().get(partition).offset()));
        }
    }

    private void report(String event, Collection<TopicPartition> partitions) {
        var numbers = partitions.stream().map(TopicPartition::partition).toList();
        Adapter.emit(Map.of("event", event, "partitions", numbers, "member", name));
    }

    private static void report(ConsumerRecord<String, String> record) {
        var headers = new ArrayList<Map<String, Object>>();
        for (var header : record.headers()) {
            headers.add(pair(header.key(), header.value() == null ? null : new String(header.value(), UTF_8)));
        }
        var output = pair(record.key(), record.value());
        output.putAll(Map.of(
            "event", "record", "partition", record.partition(), "offset", record.offset(),
            "timestamp", record.timestamp(), "headers", headers));
        Adapter.emit(output);
    }

    /** Map.of takes no nulls. */
    private static Map<String, Object> pair(String key, String value) {
        var pair = new HashMap<String, Object>();
        pair.put("key", key);
        pair.put("value", value);
        return pair;
    }
}
