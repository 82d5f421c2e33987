package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"freshet/internal/auth"
	"freshet/internal/client"
	"freshet/internal/credential"
)

// loginFlags adds the flags that readLogin reads. None takes a password, which other
// users of the machine could read in its list of processes.
func loginFlags(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringP("user", "U", "", "log in as this `name`, with the password in FRESHET_PASSWORD or --password-file, or at a prompt")
	flags.String("password-file", "", "read the password from this `file`")
	flags.Bool("tls", false, "use TLS, and verify the server's certificate")
	flags.String("tls-ca", "", "use TLS, and trust the authorities in this PEM `file` and not the system's")
	flags.String("tls-server-name", "", "use TLS, and expect this `name` in the certificate and not the server's host")
}

// readLogin takes each option from its flag, or else from its FRESHET_* variable.
func readLogin(cmd *cobra.Command) (login client.Login, err error) {
	option := func(name string) string {
		if flag := cmd.Flags().Lookup(name); flag.Changed {
			return flag.Value.String()
		}
		return os.Getenv("FRESHET_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_")))
	}
	login = client.Login{User: option("user"), Password: os.Getenv("FRESHET_PASSWORD")}
	if path := option("password-file"); path != "" {
		if login.Password, err = credential.File(path)(); err != nil {
			return login, fmt.Errorf("the password: %w", err)
		}
	}
	if login.User != "" && term.IsTerminal(int(os.Stderr.Fd())) {
		login.Prompt = func() (string, error) { return promptPassword("Password for " + login.User + ": ") }
	}
	trust := credential.TLS{ServerName: option("tls-server-name")}
	if path := option("tls-ca"); path != "" {
		trust.CA = credential.File(path)
	}
	encrypt := trust.CA != nil || trust.ServerName != ""
	if text := option("tls"); text != "" {
		if encrypt, err = strconv.ParseBool(text); err != nil {
			return login, errors.New("FRESHET_TLS is true or false")
		}
	}
	if encrypt {
		if login.TLS, err = trust.Config(); err != nil {
			return login, fmt.Errorf("--tls-ca: %w", err)
		}
	}
	return login, nil
}

// promptPassword reads from the terminal itself, since standard input may carry rows or SQL.
func promptPassword(prompt string) (string, error) {
	tty, err := os.OpenFile("/dev/tty", os.O_RDWR, 0)
	if err != nil {
		return "", fmt.Errorf("ask for the password: %w; set FRESHET_PASSWORD", err)
	}
	defer tty.Close()
	// In raw mode Ctrl-C is a key, and so cannot leave the terminal without its echo.
	cooked, err := term.MakeRaw(int(tty.Fd()))
	if err != nil {
		return "", fmt.Errorf("ask for the password: %w", err)
	}
	defer func() { _ = term.Restore(int(tty.Fd()), cooked) }()
	password, err := term.NewTerminal(tty, "").ReadPassword(prompt)
	if err != nil && !errors.Is(err, term.ErrPasteIndicator) {
		return "", errors.New("no password was given")
	}
	return password, nil
}

func hashPasswordCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "hash-password",
		Short: "Print a verifier, to keep in the settings in place of a password",
		Long: `Print a SCRAM-SHA-256 verifier, to keep in the --config file in place of a user's
password. The password is asked for at a terminal, or else is standard input's first line.`,
		Example: `  freshet hash-password > ada.verifier
  freshet hash-password < password.txt`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			password, err := readNewPassword(cmd)
			if err != nil {
				return err
			}
			if password == "" {
				return errors.New("a password cannot be empty")
			}
			verifier, err := auth.NewVerifier(password)
			if err == nil {
				_, err = fmt.Fprintln(cmd.OutOrStdout(), verifier.Text())
			}
			return err
		},
	}
}

func readNewPassword(cmd *cobra.Command) (string, error) {
	if file, ok := cmd.InOrStdin().(*os.File); !ok || !term.IsTerminal(int(file.Fd())) {
		line, err := bufio.NewReader(cmd.InOrStdin()).ReadString('\n')
		if err != nil && !errors.Is(err, io.EOF) {
			return "", fmt.Errorf("read the password: %w", err)
		}
		return strings.TrimRight(line, "\r\n"), nil
	}
	password, err := promptPassword("Password: ")
	if err != nil {
		return "", err
	}
	again, err := promptPassword("Again: ")
	if err == nil && again != password {
		err = errors.New("the two passwords differ")
	}
	return password, err
}
