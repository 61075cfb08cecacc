package main

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"time"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/broker"
	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/internal/version"
	"github.com/warrenmq/warren/mgmt"
)

func serveCommand() *cobra.Command {
	config := &serveConfig{Settings: settings.Default()}
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run a node",
		Long: "Run a node until SIGTERM or Ctrl-C.\n\n" +
			"Each flag can also be set as a variable: WARREN_DATA, WARREN_CLUSTER_SECRET and so on.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := config.applyOptions(cmd); err != nil {
				return err
			}
			defer tuneCollector(config.MemoryWatermark)()
			return serve(cmd.Context(), config, cmd.OutOrStdout())
		},
	}
	cmd.Flags().SortFlags = false
	for _, o := range config.options() {
		cmd.Flags().String(o.name, o.shown, o.usage)
	}
	return cmd
}

// serve runs a node until ctx ends or the node fails.
func serve(ctx context.Context, config *serveConfig, out io.Writer) error {
	began, s := time.Now(), config.Settings
	s.Logger = config.logger(out, config.logLevel)
	s.FS = s.Meter.TimeSyncs(s.FS)
	s.Logger.Info("Starting Warren", "version", version.Warren, "data", s.DataDir)

	node, err := broker.StartNode(ctx, s)
	if err != nil {
		if ctx.Err() != nil && errors.Is(err, context.Canceled) {
			return nil
		}
		return err
	}
	api, err := mgmt.Start(&s, node.Admin())
	if err != nil {
		return errors.Join(err, node.Close())
	}
	// Scripts wait for this line, so it is written whatever the level.
	config.logger(out, slog.LevelInfo).Info("Server startup complete", "took", time.Since(began).Round(time.Millisecond))

	select {
	case <-ctx.Done():
		s.Logger.Info("Shutting down")
	case err = <-node.Failed():
	}
	if err = errors.Join(err, api.Close(), node.Close()); err == nil {
		s.Logger.Info("Stopped")
	}
	return err
}
