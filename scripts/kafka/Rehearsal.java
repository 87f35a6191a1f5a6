import java.io.OutputStream;
import java.io.PrintStream;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import java.util.Properties;
import kafka.server.KafkaConfig;
import kafka.server.KafkaRaftServer;
import kafka.tools.StorageTool;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.StringDeserializer;
import org.apache.kafka.common.serialization.StringSerializer;
import org.apache.kafka.common.utils.Time;
import org.apache.kafka.tools.TopicCommand;

/** Does once what the tests do often, so that the JVM can archive the classes. Arguments: a folder, and two free ports. */
public class Rehearsal {
  public static void main(String[] args) throws Exception {
    String address = "127.0.0.1:" + args[1];
    String controller = "127.0.0.1:" + args[2];
    Properties settings = new Properties();
    settings.putAll(Map.of(
        "node.id", "1",
        "process.roles", "broker,controller",
        "listeners", "PLAINTEXT://" + address + ",CONTROLLER://" + controller,
        "controller.listener.names", "CONTROLLER",
        "controller.quorum.voters", "1@" + controller,
        "log.dirs", Path.of(args[0], "data").toString(),
        "group.initial.rebalance.delay.ms", "0",
        "offsets.topic.num.partitions", "1",
        "offsets.topic.replication.factor", "1"));
    Path file = Path.of(args[0], "server.properties");
    try (OutputStream out = Files.newOutputStream(file)) {
      settings.store(out, null);
    }
    String[] format = {"format", "--cluster-id", "rehearsal", "--config", file.toString()};
    StorageTool.execute(format, new PrintStream(OutputStream.nullOutputStream()));
    KafkaRaftServer server = new KafkaRaftServer(KafkaConfig.fromProps(settings, false), Time.SYSTEM);
    server.startup();

    Map<String, Object> client = Map.of("bootstrap.servers", address, "group.id", "g", "auto.offset.reset", "earliest");
    try (var producer = new KafkaProducer<>(client, new StringSerializer(), new StringSerializer());
        var consumer = new KafkaConsumer<>(client, new StringDeserializer(), new StringDeserializer())) {
      producer.send(new ProducerRecord<>("t", "v")).get();
      consumer.subscribe(List.of("t"));
      while (consumer.poll(Duration.ofMillis(100)).isEmpty()) {}
    }
    server.shutdown();
    TopicCommand.main("--version");
  }
}
