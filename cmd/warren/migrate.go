package main

import (
	"cmp"
	"os"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/cmd/warren/internal/migrate"
)

func migrateCommand() *cobra.Command {
	var o migrate.Options
	cmd := &cobra.Command{
		Use:   "migrate --from URL [--from-amqp URL --messages]",
		Short: "Copy a live RabbitMQ's definitions, and move its messages",
		Long: "Copy a live RabbitMQ's definitions, users included, to a running Warren. With --messages,\n" +
			"also move the messages of its queues, and copy those of its streams.\n\n" +
			"A message is acked at the source only once Warren has stored it, so a run can be\n" +
			"interrupted and repeated. It exits with 1 while the source still has messages.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			o.From, o.FromAMQP = cmp.Or(o.From, os.Getenv("WARREN_MIGRATE_FROM")), cmp.Or(o.FromAMQP, os.Getenv("WARREN_MIGRATE_FROM_AMQP"))
			o.FromStream = cmp.Or(o.FromStream, os.Getenv("WARREN_MIGRATE_FROM_STREAM"))
			o.Out, o.Progress = cmd.OutOrStdout(), cmd.ErrOrStderr()
			return migrate.Run(cmd.Context(), o)
		},
	}
	o.To.AddFlags(cmd)
	flags := cmd.Flags()
	flags.StringVar(&o.From, "from", "", "the source's management address, as `http://USER:PASSWORD@HOST:15672` (default $WARREN_MIGRATE_FROM)")
	flags.StringVar(&o.FromAMQP, "from-amqp", "", "the source's AMQP address, as `amqp://[USER:PASSWORD@]HOST:5672` (default $WARREN_MIGRATE_FROM_AMQP)")
	flags.StringVar(&o.FromStream, "from-stream", "", "the source's stream address, as `rabbitmq-stream://[USER:PASSWORD@]HOST:5552`, or off (default $WARREN_MIGRATE_FROM_STREAM, or the port that the source names, on the host of --from-amqp)")
	flags.BoolVar(&o.Messages, "messages", false, "move messages too, which takes them out of the source's queues")
	flags.BoolVar(&o.Unguarded, "unguarded", false, "also move a quorum queue that could drop a message for its delivery limit if this run is cut off")
	flags.BoolVar(&o.DryRun, "dry-run", false, "change nothing, and list what Warren does not support")
	return cmd
}
