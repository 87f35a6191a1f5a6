import java.util.Map;

import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.serialization.SimpleStringSchema;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaRecordSerializationSchema;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.sink.TransactionNamingStrategy;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;

/**
 * A Flink job on a mini cluster, which copies values through the exactly-once sink. The arguments are the two
 * topics, the way to name transactions, and the bootstrap addresses.
 */
public class Copy {
    private static volatile boolean hasCrashed;

    public static void main(String[] args) throws Exception {
        String from = args[0], to = args[1], naming = args[2], bootstrap = args[3];
        var source = KafkaSource.<String>builder()
            .setBootstrapServers(bootstrap)
            .setTopics(from)
            .setValueOnlyDeserializer(new SimpleStringSchema())
            .build();
        var sink = KafkaSink.<String>builder()
            .setBootstrapServers(bootstrap)
            .setRecordSerializer(KafkaRecordSerializationSchema.<String>builder()
                .setTopic(to)
                .setValueSerializationSchema(new SimpleStringSchema())
                .build())
            .setDeliveryGuarantee(DeliveryGuarantee.EXACTLY_ONCE)
            .setTransactionalIdPrefix(to)
            .setTransactionNamingStrategy(TransactionNamingStrategy.valueOf(naming))
            // Flink's default of an hour is above what a broker allows by default.
            .setProperty("transaction.timeout.ms", "900000")
            .build();

        var settings = Configuration.fromMap(Map.of(
            "restart-strategy.type", "fixed-delay",
            "restart-strategy.fixed-delay.attempts", "10",
            "jobmanager.bind-host", "127.0.0.1",
            "rest.bind-address", "127.0.0.1"));
        var environment = StreamExecutionEnvironment.createLocalEnvironment(1, settings);
        environment.enableCheckpointing(1000);
        environment.fromSource(source, WatermarkStrategy.noWatermarks(), from).map(Copy::crashOnce).sinkTo(sink);
        environment.execute();
    }

    /** Makes the job go back to its last checkpoint, commit that again, and abort what it wrote since. */
    private static String crashOnce(String value) {
        if (hasCrashed || !value.equals("crash")) return value;
        hasCrashed = true;
        throw new IllegalStateException("Crashing as asked");
    }
}
