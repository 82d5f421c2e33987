import java.io.BufferedOutputStream;
import java.io.IOException;
import java.io.PrintStream;
import java.time.Duration;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.StringJoiner;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.common.PartitionInfo;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.serialization.StringDeserializer;

/**
 * Usage: Follow BROKERS TOPIC...
 *
 * <p>Prints each committed record as TOPIC|PARTITION|HEADERS|VALUE, until its standard input has
 * something to read and it has reached the end of every partition. It fails if a record expires
 * unread, or if a log is cut below what it has read.
 */
public class Follow {
  public static void main(String[] args) throws IOException {
    Map<String, Object> settings =
        Map.of(
            "bootstrap.servers", args[0],
            "isolation.level", "read_committed",
            "auto.offset.reset", "none",
            "allow.auto.create.topics", "false",
            "fetch.max.wait.ms", "100");
    try (KafkaConsumer<String, String> consumer =
            new KafkaConsumer<>(settings, new StringDeserializer(), new StringDeserializer());
        PrintStream out = new PrintStream(new BufferedOutputStream(System.out))) {
      List<TopicPartition> partitions = new ArrayList<>();
      for (String topic : List.of(args).subList(1, args.length)) {
        List<PartitionInfo> found;
        do {
          found = consumer.partitionsFor(topic); // a new topic takes a moment to reach every broker
        } while (found.isEmpty());
        found.forEach(p -> partitions.add(new TopicPartition(topic, p.partition())));
      }
      consumer.assign(partitions);
      partitions.forEach(p -> consumer.seek(p, 0));
      out.println("following");
      out.flush();

      while (System.in.available() == 0) {
        print(consumer, out);
      }
      Map<TopicPartition, Long> ends = consumer.endOffsets(partitions);
      while (partitions.stream().anyMatch(p -> consumer.position(p) < ends.get(p))) {
        print(consumer, out);
      }
    }
  }

  private static void print(KafkaConsumer<String, String> consumer, PrintStream out) {
    for (ConsumerRecord<String, String> record : consumer.poll(Duration.ofMillis(100))) {
      StringJoiner headers = new StringJoiner(",");
      for (Header header : record.headers()) {
        headers.add(header.key() + "=" + new String(header.value()));
      }
      out.println(record.topic() + "|" + record.partition() + "|" + headers + "|" + record.value());
    }
  }
}
