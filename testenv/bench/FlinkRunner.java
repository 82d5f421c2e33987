import java.io.BufferedOutputStream;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.time.LocalDateTime;
import java.time.format.DateTimeFormatter;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.api.EnvironmentSettings;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.TableResult;
import org.apache.flink.types.Row;
import org.apache.flink.types.RowKind;
import org.apache.flink.util.CloseableIterator;

/**
 * Runs Flink jobs in one JVM, which so stays warm. Each line of input is a job, with tabs between
 * its parts: settings as "SET key=value", then statements. A last statement that is a SELECT prints
 * its changes as "+row" and "-row". Every job ends with "done" and its net runtime in milliseconds.
 */
public class FlinkRunner {
    private static final DateTimeFormatter TIMESTAMP = DateTimeFormatter.ofPattern("uuuu-MM-dd HH:mm:ss");

    public static void main(String[] args) {
        PrintStream out = new PrintStream(new BufferedOutputStream(System.out, 1 << 16));
        System.setOut(System.err); // where Flink's log then goes
        try (BufferedReader in = new BufferedReader(new InputStreamReader(System.in))) {
            for (String job; (job = in.readLine()) != null; ) {
                long milliseconds = run(job.split("\t"), out);
                System.gc(); // now, and not while something else is timed
                out.println("done " + milliseconds);
                out.flush();
            }
        } catch (Throwable failure) {
            failure.printStackTrace();
            System.exit(1);
        }
        System.exit(0);
    }

    private static long run(String[] parts, PrintStream out) throws Exception {
        Configuration settings = new Configuration();
        int next = 0;
        for (; parts[next].startsWith("SET "); next++) {
            String[] setting = parts[next].substring(4).split("=", 2);
            settings.setString(setting[0], setting[1]);
        }
        TableEnvironment tables = TableEnvironment.create(
                EnvironmentSettings.newInstance().inStreamingMode().withConfiguration(settings).build());
        for (; next < parts.length - 1; next++) {
            tables.executeSql(parts[next]);
        }
        TableResult result = tables.executeSql(parts[next]);
        if (parts[next].startsWith("SELECT")) {
            print(result, out);
            return 0;
        }
        return result.getJobClient().orElseThrow().getJobExecutionResult().get().getNetRuntime();
    }

    private static void print(TableResult result, PrintStream out) throws Exception {
        try (CloseableIterator<Row> rows = result.collect()) {
            while (rows.hasNext()) {
                Row row = rows.next();
                boolean added = row.getKind() == RowKind.INSERT || row.getKind() == RowKind.UPDATE_AFTER;
                StringBuilder line = new StringBuilder(added ? "+" : "-");
                for (int i = 0; i < row.getArity(); i++) {
                    Object value = row.getField(i);
                    line.append(i == 0 ? "" : "|").append(value instanceof LocalDateTime at ? TIMESTAMP.format(at) : value);
                }
                out.println(line);
            }
        }
    }
}
