package main

import (
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"freshet/internal/client"
)

func sqlCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "sql",
		Short: "Run SQL, or open a shell",
		Long: `Run each -c and -f in the order given, in one session, up to the first error.
With neither, read standard input, or open a shell if that is a terminal.`,
		Example: `  freshet sql
  freshet sql -f pipeline.sql -c 'SHOW DYNAMIC TABLES'
  freshet sql -c 'SELECT * FROM revenue' -o revenue.parquet
  freshet sql --server freshet.example.com:5454 --user ada --tls`,
		Args: cobra.NoArgs,
	}
	var scripts []client.Script
	add := func(script client.Script, err error) error {
		scripts = append(scripts, script)
		return err
	}
	cmd.Flags().FuncP("command", "c", "run this `SQL`", func(text string) error { return add(client.Script{Text: text}, nil) })
	cmd.Flags().FuncP("file", "f", "run this `file`, or - for standard input", func(name string) error { return add(readScript(name)) })
	formatName := cmd.Flags().String("format", "", "table, csv, json, jsonl or parquet (default: by the name of --output, or table)")
	output := cmd.Flags().StringP("output", "o", "", "write the one result to this `file`, with gzip if it ends in .gz")
	connectFlags(cmd)

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		format, err := client.ChooseFormat(*formatName, *output)
		if err != nil {
			return withStatus(statusUsage, err)
		}
		if format == client.Parquet && *output == "" && term.IsTerminal(int(os.Stdout.Fd())) {
			return withStatus(statusUsage, errors.New("a terminal cannot show Parquet; give --output FILE"))
		}
		conn, err := connect(cmd)
		if err != nil {
			return err
		}
		defer conn.Close()
		if len(scripts) == 0 {
			if term.IsTerminal(int(os.Stdin.Fd())) && *output == "" && format != client.Parquet {
				shell := client.Shell{
					Conn: conn, Format: format, Results: cmd.OutOrStdout(),
					Terminal: os.Stdin, Screen: cmd.ErrOrStderr(), HistoryFile: historyFile(),
				}
				return shell.Run(cmd.Context())
			}
			if err := add(readScript("-")); err != nil {
				return err
			}
		}
		ctx, stop := untilSignal(cmd)
		defer stop()
		if *output != "" {
			return conn.ExportFile(ctx, scripts, format, *output)
		}
		if format == client.Parquet {
			return conn.Export(ctx, scripts, format, cmd.OutOrStdout())
		}
		for _, script := range scripts {
			if err := conn.Run(ctx, script, format.Printer(cmd.OutOrStdout())); err != nil {
				return err
			}
		}
		return nil
	}
	return cmd
}

func readScript(name string) (client.Script, error) {
	if name == "-" {
		text, err := io.ReadAll(os.Stdin)
		return client.Script{Name: "<stdin>", Text: string(text)}, err
	}
	text, err := os.ReadFile(name)
	return client.Script{Name: name, Text: string(text)}, err
}

func historyFile() string {
	home, err := os.UserHomeDir()
	if err != nil {
		return ""
	}
	return filepath.Join(home, ".freshet_history")
}
