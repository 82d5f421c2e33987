// Command run starts the rig. Given a command, it runs that with FRESHET_TEST_BROKERS set, and
// then stops. Otherwise it prints the addresses, and serves until it is interrupted.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"

	"freshet/testenv/rig"
)

func main() {
	install := flag.Bool("install", false, "only fetch the Java programs, with Maven")
	brokers := flag.Int("brokers", 1, "how many Kafka brokers to start")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := rig.KafkaJars.Install(ctx)
	if err == nil && !*install {
		err = run(ctx, *brokers, flag.Args())
	}
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "rig:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, brokers int, command []string) error {
	kafka, err := rig.StartKafka(ctx, rig.KafkaOptions{Brokers: brokers})
	if err != nil {
		return err
	}
	defer kafka.Close()
	variable := rig.BrokersVariable + "=" + strings.Join(kafka.Brokers, ",")
	if len(command) == 0 {
		fmt.Println(variable)
		<-ctx.Done()
		return nil
	}
	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Env, cmd.Stdin, cmd.Stdout, cmd.Stderr = append(os.Environ(), variable), os.Stdin, os.Stdout, os.Stderr
	return cmd.Run()
}
