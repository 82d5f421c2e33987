// Command freshet keeps SQL tables fresh from Kafka. This package holds only
// flags and wiring.
package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"freshet/internal/client"
	"freshet/internal/config"
	"freshet/internal/demo"
	"freshet/internal/service"
)

func main() {
	root := &cobra.Command{
		Use:           "freshet",
		Short:         "Freshet keeps SQL tables fresh from Kafka",
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		root.Version = build.Main.Version
	}
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see %s --help", err, cmd.CommandPath())
	})
	root.AddCommand(demoCommand(), serveCommand(), sqlCommand(), applyCommand(), loadCommand(), discoverCommand(), backupCommand(), restoreCommand(), hashPasswordCommand())
	if err := root.Execute(); err != nil {
		fmt.Fprintln(os.Stderr, client.Printable(err.Error()))
		os.Exit(1)
	}
}

// untilSignal returns a context that ends at SIGINT or SIGTERM. A second signal
// kills the process.
func untilSignal(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)
	return ctx, stop
}

// serverFlag adds --server, and the flags for logging in, to a client command.
func serverFlag(cmd *cobra.Command) *string {
	loginFlags(cmd)
	return cmd.Flags().String("server", cmp.Or(os.Getenv("FRESHET_SERVER"), config.DefaultSQLAddr), "the server's SQL address, as `HOST:PORT`")
}

// connect opens a session whose notices go to standard error. From then on, what the
// command prints to a terminal has its control characters escaped.
func connect(cmd *cobra.Command, server string) (*client.Conn, error) {
	login, err := readLogin(cmd)
	if err != nil {
		return nil, err
	}
	if out, ok := cmd.OutOrStdout().(*os.File); ok && term.IsTerminal(int(out.Fd())) {
		cmd.SetOut(client.Screen(out))
	}
	return login.Connect(cmd.Context(), server, func(notice string) { fmt.Fprintln(cmd.ErrOrStderr(), "notice:", notice) })
}

// gcPercent lets the heap grow towards --memory before it is collected. Batches
// are large and short-lived, so with Go's default most of their pages are given
// back to the system only to be faulted in again.
const gcPercent = 400

func serveCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run the service until SIGINT or SIGTERM",
		Long: `Run the service until SIGINT or SIGTERM.

A flag such as --data-dir can also be given as the variable FRESHET_DATA_DIR, or
as the key data_dir in the --config file. Flags beat variables, which beat the file.`,
		Args: cobra.NoArgs,
	}
	settings := config.Declare(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := settings.Load(os.Getenv); err != nil {
			return err
		}
		if os.Getenv("GOMEMLIMIT") == "" {
			debug.SetMemoryLimit(settings.Memory)
		}
		if os.Getenv("GOGC") == "" {
			debug.SetGCPercent(gcPercent)
		}
		ctx, stop := untilSignal(cmd.Context())
		defer stop()
		logger := settings.Logger(cmd.ErrOrStderr())
		running, err := service.StartContext(ctx, service.Options{
			DataDir: settings.DataDir, Brokers: settings.Brokers, Kafka: settings.Kafka, Registry: settings.Registry,
			KafkaListen: settings.KafkaListen, SQLListen: settings.SQLListen, HTTPListen: settings.HTTPListen,
			MemoryBytes: settings.Memory, MinFreeBytes: settings.MinFreeDisk, Pipeline: settings.Pipeline, Pprof: settings.Pprof, Logger: logger,
			Access: settings.Access, ExposeKafka: settings.ExposeKafka,
		})
		if err != nil {
			return err
		}
		<-ctx.Done()
		logger.Info("stopping", "reason", context.Cause(ctx).Error())
		return running.Close()
	}
	return cmd
}

func demoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "demo",
		Short: "Run a shop's pipeline on the embedded broker, and check its results",
		Args:  cobra.NoArgs,
	}
	keep := cmd.Flags().Bool("keep", false, "go on serving afterwards, until SIGINT or SIGTERM")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx, stop := untilSignal(cmd.Context())
		defer stop()
		return demo.Run(ctx, cmd.OutOrStdout(), *keep)
	}
	return cmd
}
