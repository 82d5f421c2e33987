import java.nio.ByteBuffer;
import java.time.LocalDate;
import java.util.HashMap;
import java.util.Map;
import java.util.Set;
import java.util.zip.CRC32C;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.state.CheckpointListener;
import org.apache.flink.configuration.ConfigOption;
import org.apache.flink.configuration.ConfigOptions;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.streaming.api.functions.sink.legacy.RichSinkFunction;
import org.apache.flink.table.connector.ChangelogMode;
import org.apache.flink.table.connector.sink.DynamicTableSink;
import org.apache.flink.table.connector.sink.legacy.SinkFunctionProvider;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.factories.DynamicTableSinkFactory;
import org.apache.flink.table.types.logical.DecimalType;
import org.apache.flink.table.types.logical.LogicalType;
import org.apache.flink.table.types.logical.RowType;
import org.apache.flink.types.RowKind;

/**
 * The connector "digest", a sink that stores no rows. It only keeps their number and the sum of their
 * checksums in {@link Progress}, just as the type digest in shapes.go does.
 */
public class DigestSink implements DynamicTableSinkFactory {
    /** Names a BIGINT column. A new row then replaces the last one with its value, and retractions are ignored. */
    private static final ConfigOption<String> UPSERT_KEY = ConfigOptions.key("upsert-key").stringType().defaultValue("");

    @Override
    public String factoryIdentifier() {
        return "digest";
    }

    @Override
    public Set<ConfigOption<?>> requiredOptions() {
        return Set.of();
    }

    @Override
    public Set<ConfigOption<?>> optionalOptions() {
        return Set.of(UPSERT_KEY);
    }

    @Override
    public DynamicTableSink createDynamicTableSink(Context context) {
        String upsertKey = Configuration.fromMap(context.getCatalogTable().getOptions()).get(UPSERT_KEY);
        return new Table((RowType) context.getPhysicalRowDataType().getLogicalType(), upsertKey);
    }

    private record Table(RowType type, String upsertKey) implements DynamicTableSink {
        @Override
        public ChangelogMode getChangelogMode(ChangelogMode requested) {
            return ChangelogMode.all(); // an update must say which row it replaces
        }

        @Override
        public SinkRuntimeProvider getSinkRuntimeProvider(Context context) {
            return SinkFunctionProvider.of(new Task(type, upsertKey));
        }

        @Override
        public DynamicTableSink copy() {
            return this;
        }

        @Override
        public String asSummaryString() {
            return "digest";
        }
    }

    private static class Task extends RichSinkFunction<RowData> implements CheckpointListener {
        private static final int SECONDS_PER_DAY = 86400;

        private final LogicalType[] columns;
        private final int orderCount, upsertKey; // the places of those columns, or -1

        private transient Progress progress;
        private transient ByteBuffer text;
        private transient CRC32C crc;
        private transient Map<Long, Long> checksumsByKey;
        private long retractedOrders;

        Task(RowType type, String upsertKey) {
            columns = type.getChildren().toArray(LogicalType[]::new);
            orderCount = type.getFieldIndex("order_count");
            this.upsertKey = type.getFieldIndex(upsertKey);
        }

        @Override
        public void open(OpenContext context) {
            progress = Progress.current;
            text = ByteBuffer.allocate(1024);
            crc = new CRC32C();
            checksumsByKey = new HashMap<>();
        }

        @Override
        public void invoke(RowData row, Context context) {
            boolean added = row.getRowKind() == RowKind.INSERT || row.getRowKind() == RowKind.UPDATE_AFTER;
            if (added) {
                add(row);
            } else if (upsertKey < 0) {
                count(-1, checksum(row));
                retractedOrders += orderCount < 0 ? 0 : row.getLong(orderCount);
            }
        }

        private void add(RowData row) {
            long checksum = checksum(row);
            count(1, checksum);
            Long replaced = upsertKey < 0 ? null : checksumsByKey.put(row.getLong(upsertKey), checksum);
            if (replaced != null) {
                count(-1, replaced);
            }
            if (orderCount >= 0) {
                // The total changes only once the new row has come, or it would dip in the middle of each update.
                progress.orders.add(row.getLong(orderCount) - retractedOrders);
                retractedOrders = 0;
            }
        }

        private void count(int weight, long checksum) {
            progress.rows.add(weight);
            progress.sum.add(weight * checksum);
        }

        @Override
        public void finish() {
            progress.ended.accumulateAndGet(System.nanoTime(), Math::max);
        }

        @Override
        public void notifyCheckpointComplete(long id) {
            progress.checkpoints.putIfAbsent(id, System.nanoTime());
        }

        private long checksum(RowData row) {
            text.clear();
            for (int i = 0; i < columns.length; i++) {
                write(row, i);
                text.put((byte) '|');
            }
            crc.reset();
            crc.update(text.array(), 0, text.position() - 1);
            return crc.getValue();
        }

        /** Writes a value as Freshet prints it. Formatters are avoided, since their time would count against Flink. */
        private void write(RowData row, int i) {
            switch (columns[i].getTypeRoot()) {
                case INTEGER -> number(row.getInt(i));
                case BIGINT -> number(row.getLong(i));
                case VARCHAR -> text.put(row.getString(i).toBytes());
                case DECIMAL -> {
                    long cents = row.getDecimal(i, ((DecimalType) columns[i]).getPrecision(), 2).toUnscaledLong();
                    number(cents / 100);
                    pair('.', cents % 100);
                }
                case TIMESTAMP_WITHOUT_TIME_ZONE -> {
                    long seconds = row.getTimestamp(i, 3).getMillisecond() / 1000;
                    LocalDate date = LocalDate.ofEpochDay(seconds / SECONDS_PER_DAY);
                    number(date.getYear());
                    pair('-', date.getMonthValue());
                    pair('-', date.getDayOfMonth());
                    pair(' ', seconds / 3600 % 24);
                    pair(':', seconds / 60 % 60);
                    pair(':', seconds % 60);
                }
                default -> throw new IllegalArgumentException("the digest takes no column of type " + columns[i]);
            }
        }

        private void number(long n) {
            if (n >= 10) {
                number(n / 10);
            }
            text.put((byte) ('0' + n % 10));
        }

        private void pair(char separator, long n) {
            text.put((byte) separator).put((byte) ('0' + n / 10)).put((byte) ('0' + n % 10));
        }
    }
}
