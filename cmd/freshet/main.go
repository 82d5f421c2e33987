// Command freshet keeps SQL tables fresh from Kafka. This package holds only
// flags and wiring.
package main

import (
	"cmp"
	"fmt"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"freshet/internal/client"
	"freshet/internal/config"
)

func main() { os.Exit(execute(rootCommand())) }

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "freshet",
		Short: "Freshet keeps SQL tables fresh from Kafka",
		Long:  "Freshet keeps SQL tables fresh from Kafka.\n\n" + statusHelp,
		Example: `  freshet demo --keep   # see it work
  freshet serve         # run it
  freshet sql           # talk to it, from a second terminal`,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		root.Version = describeBuild(build)
	}
	root.SetVersionTemplate("{{.Version}}")
	root.AddCommand(demoCommand(), serveCommand(), sqlCommand(), applyCommand(), loadCommand(), discoverCommand(),
		backupCommand(), restoreCommand(), hashPasswordCommand(), versionCommand(), completionCommand())
	for _, cmd := range root.Commands() {
		classifyErrors(cmd)
		completeFlags(cmd)
	}
	return root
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
		return nil, withStatus(statusUsage, err)
	}
	if out, ok := cmd.OutOrStdout().(*os.File); ok && term.IsTerminal(int(out.Fd())) {
		cmd.SetOut(client.Screen(out))
	}
	conn, err := login.Connect(cmd.Context(), server, func(notice string) { fmt.Fprintln(cmd.ErrOrStderr(), "notice:", notice) })
	return conn, withStatus(statusUnreachable, err)
}
