import java.util.List;
import java.util.Properties;

import com.fasterxml.jackson.databind.JsonNode;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;

/** The usual Kafka Streams word count, which makes a repartition topic and a compacted changelog. */
class WordCount {
    static void start(String bootstrap, JsonNode request) {
        var builder = new StreamsBuilder();
        builder.<String, String>stream(request.get("from").asText())
            .flatMapValues(line -> List.of(line.split(" ")))
            .groupBy((key, word) -> word)
            .count()
            .toStream()
            .mapValues(count -> Long.toString(count))
            .to(request.get("to").asText());

        var settings = new Properties();
        settings.put("bootstrap.servers", bootstrap);
        settings.put("application.id", request.get("applicationId").asText());
        settings.put("state.dir", request.get("stateDir").asText());
        settings.put("processing.guarantee", request.get("guarantee").asText());
        settings.put("default.key.serde", Serdes.StringSerde.class);
        settings.put("default.value.serde", Serdes.StringSerde.class);
        // By default counts appear every 30 s, and a killed instance holds its tasks for 45 s.
        settings.put("commit.interval.ms", 200);
        settings.put("repartition.purge.interval.ms", 1000);
        settings.put("session.timeout.ms", 20_000);
        new KafkaStreams(builder.build(), settings).start();
    }
}
