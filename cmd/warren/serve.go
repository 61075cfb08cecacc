package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/broker/node"
	"github.com/warrenmq/warren/cmd/warren/internal/config"
	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/internal/version"
	"github.com/warrenmq/warren/mgmt"
)

func serveCommand() *cobra.Command {
	var check bool
	cmd := &cobra.Command{
		Use:   "serve",
		Short: "Run a node",
		Long: "Run a node until SIGTERM or Ctrl-C.\n\n" +
			"A flag such as --log-level is also the variable WARREN_LOG_LEVEL, and the key\n" +
			"warren.log_level in the file. Flags beat variables, which beat the file.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			// A node outlives its terminal and whoever reads its log, and log rotation
			// sends SIGHUP out of habit.
			signal.Ignore(syscall.SIGHUP, syscall.SIGPIPE)
			c, err := loadConfig(cmd)
			if err != nil {
				return err
			}
			if check {
				for _, warning := range c.Warnings {
					cmd.PrintErrln("warning:", warning)
				}
				_, err := fmt.Fprint(cmd.OutOrStdout(), c.Describe())
				return err
			}
			log, err := c.Log.Open(cmd.OutOrStdout())
			if err != nil {
				return err
			}
			return errors.Join(serve(cmd.Context(), c, log), log.Close())
		},
	}
	cmd.Flags().SortFlags = false
	for _, o := range config.Options() {
		if o.IsSwitch() {
			cmd.Flags().Bool(o.Name, false, o.Usage)
		} else {
			cmd.Flags().String(o.Name, o.Default, o.Usage)
		}
	}
	cmd.Flags().BoolVar(&check, "check", false, "print the settings in effect, and do not start")
	return cmd
}

func loadConfig(cmd *cobra.Command) (*config.Config, error) {
	given := map[string]string{}
	for _, o := range config.Options() {
		if flag := cmd.Flags().Lookup(o.Name); flag.Changed {
			given[o.Name] = flag.Value.String()
		}
	}
	c, err := config.Load(given, os.Getenv)
	if err != nil {
		return nil, err
	}
	return c, c.Check()
}

// serve runs a node until ctx ends or the node fails.
func serve(ctx context.Context, c *config.Config, log *config.Output) error {
	began, s := time.Now(), c.Settings
	garbage := startCollector(s.MemoryWatermark, s.TotalMemory())
	defer garbage.stop()
	s.Logger = log.Logger
	s.FS = disk.TimeSyncs(s.FS, func(took time.Duration) { s.Meter.Fsync.Observe(took.Seconds()) })
	log.Info("Starting Warren", "version", version.Warren, "data", s.DataDir)
	for _, warning := range c.Warnings {
		log.Warn(warning)
	}
	if dir := c.RabbitData(); dir != "" {
		log.Warn("RabbitMQ's files are left alone and not read: its users, queues and messages are not in Warren until they are migrated", "directory", dir)
	}

	running, err := node.Start(ctx, s)
	if err != nil {
		if ctx.Err() != nil && errors.Is(err, context.Canceled) {
			return nil
		}
		return err
	}
	api, err := mgmt.Start(&s, running.Admin())
	if err != nil {
		return errors.Join(err, running.Close())
	}
	garbage.serving.Store(true)
	// Scripts wait for this line.
	log.Always.Info("Server startup complete", "took", time.Since(began).Round(time.Millisecond))

	select {
	case <-ctx.Done():
		log.Info("Shutting down")
	case err = <-running.Failed():
	}
	if err = errors.Join(err, api.Close(), running.Close()); err == nil {
		log.Info("Stopped")
	}
	return err
}
