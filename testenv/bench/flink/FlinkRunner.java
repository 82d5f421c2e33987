import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutionException;
import org.apache.flink.api.common.JobExecutionResult;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.core.execution.JobClient;
import org.apache.flink.runtime.client.JobCancellationException;
import org.apache.flink.table.api.EnvironmentSettings;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.util.ExceptionUtils;

/**
 * Runs one Flink job at a time, all in one JVM, which so stays warm. Each line of input is a command,
 * with tabs between its parts. The answer to each is one line, the job's {@link Progress} as JSON.
 *
 * <ul>
 *   <li>"start" is followed by settings, each as "SET key=value", and then by statements. The last
 *       statement is the job.
 *   <li>"status" does nothing more.
 *   <li>"stop" cancels the job if it still runs.
 * </ul>
 *
 * If the job fails, the next command prints the cause and ends the JVM.
 */
public class FlinkRunner {
    private JobClient job;
    private CompletableFuture<JobExecutionResult> outcome;

    public static void main(String[] args) {
        PrintStream out = System.out;
        System.setOut(System.err); // so that nothing but answers goes to out
        FlinkRunner runner = new FlinkRunner();
        try (BufferedReader in = new BufferedReader(new InputStreamReader(System.in))) {
            for (String command; (command = in.readLine()) != null; ) {
                out.println(runner.answer(command.split("\t")));
            }
        } catch (Throwable failure) {
            failure.printStackTrace();
            System.exit(1);
        }
        System.exit(0);
    }

    private String answer(String[] parts) throws Exception {
        switch (parts[0]) {
            case "start" -> start(parts);
            case "stop" -> stop();
            case "status" -> {
                if (outcome.isDone()) {
                    outcome.get(); // throws if the job has failed
                }
            }
            default -> throw new IllegalArgumentException("unknown command " + parts[0]);
        }
        return Progress.current.toJson(outcome.isDone() && !outcome.isCompletedExceptionally());
    }

    private void start(String[] parts) {
        Progress.current = new Progress();
        Configuration settings = new Configuration();
        int next = 1;
        for (; parts[next].startsWith("SET "); next++) {
            String[] setting = parts[next].substring(4).split("=", 2);
            settings.setString(setting[0], setting[1]);
        }
        TableEnvironment tables = TableEnvironment.create(
                EnvironmentSettings.newInstance().inStreamingMode().withConfiguration(settings).build());
        for (; next < parts.length - 1; next++) {
            tables.executeSql(parts[next]);
        }
        job = tables.executeSql(parts[next]).getJobClient().orElseThrow();
        outcome = job.getJobExecutionResult();
    }

    private void stop() throws Exception {
        if (!outcome.isDone()) {
            job.cancel();
        }
        try {
            outcome.get();
        } catch (ExecutionException failure) {
            if (ExceptionUtils.findThrowable(failure, JobCancellationException.class).isEmpty()) {
                throw failure;
            }
        }
        System.gc(); // now, and not while something else is timed
    }
}
