// Command klease stores Kafka topics exactly once, as Parquet, JSON Lines or Iceberg tables, in a folder or on S3.
// Start with "klease demo".
package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/klease-io/klease/internal/cli/printable"
	"github.com/klease-io/klease/internal/cli/shutdown"
	"github.com/klease-io/klease/internal/cli/usage"
)

const (
	exitDone = iota
	exitFailed
	exitWrongCall
)

func main() { os.Exit(run(os.Args[1:])) }

// app is what the subcommands share.
type app struct {
	console  *console
	log      *slog.Logger
	shutdown *shutdown.Shutdown
	stopping context.Context // the shutdown's: done at the first signal
}

func wrongf(format string, args ...any) error { return usage.Errorf(format, args...) }

// A failure is an error from a subcommand's work. Any other error is cobra's, about the call.
type failure struct{ error }

func run(args []string) int {
	end := shutdown.New()
	a := &app{console: newConsole(os.Stderr, end.Stopping.Done()), shutdown: end, stopping: end.Stopping}
	signal.Ignore(syscall.SIGPIPE) // A reader that has gone is a write error, after which what is open is still published.
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	go end.Watch(signals, func(err error) {
		if err == nil {
			a.console.show("")
		} else {
			a.console.fatal(err)
		}
		os.Exit(exitFailed)
	})

	root := a.rootCommand()
	root.SetArgs(args)
	root.SetOut(printable.NewWriter(os.Stdout))
	root.SetErr(a.console)
	cmd, err := root.ExecuteC()
	a.console.show("")
	if err == nil {
		return exitDone
	}
	if _, failed := errors.AsType[failure](err); failed {
		a.console.fatal(err)
		return exitFailed
	}
	_, _ = fmt.Fprintf(a.console, "klease: %v\n%sSee '%s --help'.\n", err, origins(cmd.Flags(), err.Error()), cmd.CommandPath())
	return exitWrongCall
}

func (a *app) rootCommand() *cobra.Command {
	var logging logFlags
	root := &cobra.Command{
		Use:   "klease",
		Short: "Store Kafka topics exactly once, with consumers that outlive their tasks",
		Long: `klease stores Kafka topics exactly once, as Parquet, JSON Lines or Iceberg tables, in a folder or on S3.

Results go to standard output, logs and progress to standard error. SIGTERM or SIGINT seals,
publishes, commits and leaves the group; a second one stops at once.
The exit status is 0 when done, 1 after a failure and 2 after a wrong call.

Every flag can come from the environment, as KLEASE_FORMAT does for --format. The flag wins.`,
		Example: `  klease demo
  klease run -b localhost:9092 -t events -G archive --out ./segments
  klease verify ./segments`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			err := setFromEnviron(cmd.Flags())
			a.log = logging.logger(a.console)
			warnOfStrayVariables(cmd.Root(), a.log)
			return err
		},
	}
	logging.register(root)
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		// With too few or too many dashes, pflag would quote the whole word, whose value may be a secret.
		if errors.As(err, new(*pflag.NotExistError)) || errors.As(err, new(*pflag.InvalidSyntaxError)) {
			name, _, _ := strings.Cut(err.Error(), "=")
			return errors.New(name)
		}
		return err
	})
	for _, cmd := range []*cobra.Command{
		a.demoCommand(), a.runCommand(), a.workerCommand(), a.copyCommand(), a.schemaCommand(),
		a.lsCommand(), a.catCommand(), a.verifyCommand(), a.pruneCommand(), a.replayCommand(), versionCommand(),
		a.compactCommand(),
	} {
		work, checkArgs := cmd.RunE, cmd.Args
		cmd.Args = func(cmd *cobra.Command, args []string) error {
			err := checkArgs(cmd, args)
			for _, flag := range [][2]string{{"set", "-X"}, {"catalog-set", "--catalog-set"}} {
				if err != nil && len(args) > 0 && cmd.Flags().Changed(flag[0]) { // Cobra would quote the word, which may be a password.
					return fmt.Errorf("a word belongs to no flag; write %s KEY=VALUE, in quotes if it has a space", flag[1])
				}
			}
			return err
		}
		cmd.RunE = func(cmd *cobra.Command, args []string) error {
			err := work(cmd, args)
			if _, wrong := errors.AsType[usage.Error](err); err == nil || wrong {
				return err
			}
			return failure{err}
		}
		root.AddCommand(cmd)
	}
	return root
}
