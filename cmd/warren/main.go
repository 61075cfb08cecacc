// Warren is a message broker that RabbitMQ's clients and tools work with unchanged.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/cmd/warren/internal/ctl"
	"github.com/warrenmq/warren/cmd/warren/internal/migrate"
	"github.com/warrenmq/warren/cmd/warren/internal/perf"
	"github.com/warrenmq/warren/cmd/warren/internal/shell"
	"github.com/warrenmq/warren/internal/version"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// After the first signal, a second one ends the process at once.
	context.AfterFunc(ctx, stop)
	err := commandCalled(os.Args[0]).ExecuteContext(ctx)
	if failure, ok := errors.AsType[*ctl.Failure](err); ok {
		fmt.Fprintln(os.Stderr, "Error:", failure)
		os.Exit(failure.Code)
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "warren:", err)
		os.Exit(1)
	}
}

// commandCalled lets a link to the binary stand in for one of RabbitMQ's tools.
func commandCalled(path string) *cobra.Command {
	var cmd *cobra.Command
	switch name := strings.TrimSuffix(filepath.Base(path), ".exe"); name {
	case "rabbitmqctl", "rabbitmq-diagnostics":
		cmd = ctl.Command(name)
	case "rabbitmq-plugins":
		cmd = ctl.PluginsCommand(name)
	case "rabbitmq-server":
		cmd = serveCommand()
		cmd.Use = name
	default:
		cmd = rootCommand()
	}
	cmd.SilenceUsage, cmd.SilenceErrors = true, true
	return cmd
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:     "warren",
		Short:   "A message broker that RabbitMQ's clients and tools work with unchanged",
		Version: versionText(),
	}
	root.SetVersionTemplate("{{.Version}}\n")
	root.AddCommand(serveCommand(), clusterCommand(), versionCommand())
	root.AddCommand(queueCommand(), backupCommand(), restoreCommand(), migrate.Command())
	root.AddCommand(ctl.Command("ctl"), shell.PublishCommand(), shell.ConsumeCommand(), perf.Command())
	return root
}

func versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(cmd.OutOrStdout(), versionText())
			return err
		},
	}
}

func versionText() string {
	build := runtime.Version()
	if revision := version.Revision(); revision != "" {
		build = revision + ", " + build
	}
	return fmt.Sprintf("Warren %s (%s), compatible with RabbitMQ %s", version.Warren, build, version.RabbitMQ)
}
