// Warren is a message broker that RabbitMQ's clients and tools work with unchanged.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/internal/version"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// After the first signal, a second one ends the process at once.
	context.AfterFunc(ctx, stop)
	if err := rootCommand().ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "warren:", err)
		os.Exit(1)
	}
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:           "warren",
		Short:         "A message broker that RabbitMQ's clients and tools work with unchanged",
		Version:       versionText(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetVersionTemplate("{{.Version}}\n")
	root.AddCommand(serveCommand(), clusterCommand(), versionCommand())
	root.AddCommand(queueCommand(), backupCommand(), restoreCommand(), migrateCommand())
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
