import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicLong;
import java.util.concurrent.atomic.LongAdder;
import org.apache.flink.kafka.shaded.org.apache.kafka.clients.consumer.ConsumerInterceptor;
import org.apache.flink.kafka.shaded.org.apache.kafka.clients.consumer.ConsumerRecords;
import org.apache.flink.kafka.shaded.org.apache.kafka.clients.consumer.OffsetAndMetadata;
import org.apache.flink.kafka.shaded.org.apache.kafka.common.TopicPartition;

/** What a job has done so far. Its tasks run in the runner's JVM, so they report here directly. */
public class Progress {
    static volatile Progress current;

    private static final long NEVER = Long.MIN_VALUE;

    /** The clock runs from the first record that a source gets until the last sink task has its last row. */
    final AtomicLong began = new AtomicLong(NEVER), ended = new AtomicLong(NEVER);

    /** The number of rows in the result, and the sum of their checksums. */
    final LongAdder rows = new LongAdder(), sum = new LongAdder();

    /** The total of the result's column order_count, if it has one. */
    final LongAdder orders = new LongAdder();

    /** The time at which each checkpoint completed, by its id. */
    final Map<Long, Long> checkpoints = new ConcurrentHashMap<>();

    String toJson(boolean finished) {
        long from = began.get(), until = ended.get();
        long timed = checkpoints.values().stream().filter(at -> at >= from && (until == NEVER || at <= until)).count();
        long shown = orders.sum(); // read first, so that the rows are at least as new
        return "{\"Finished\":" + finished + ",\"Took\":" + (until == NEVER ? 0 : until - from)
                + ",\"Rows\":" + rows.sum() + ",\"Sum\":" + Long.toUnsignedString(sum.sum()) + ",\"Orders\":" + shown
                + ",\"Checkpoints\":" + checkpoints.size() + ",\"TimedCheckpoints\":" + timed + "}";
    }

    /** Starts the clock. The Kafka consumer of each source calls it after every poll. */
    public static class FirstRecord implements ConsumerInterceptor<byte[], byte[]> {
        private final Progress progress = current;

        @Override
        public ConsumerRecords<byte[], byte[]> onConsume(ConsumerRecords<byte[], byte[]> records) {
            if (!records.isEmpty()) {
                progress.began.compareAndSet(NEVER, System.nanoTime());
            }
            return records;
        }

        @Override
        public void onCommit(Map<TopicPartition, OffsetAndMetadata> offsets) {}

        @Override
        public void configure(Map<String, ?> settings) {}

        @Override
        public void close() {}
    }
}
