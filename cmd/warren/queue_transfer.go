package main

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/cmd/warren/internal/apiclient"
	"github.com/warrenmq/warren/cmd/warren/internal/progress"
)

const transferPoll = 200 * time.Millisecond

func (t *queueTool) transferCommand(verb, arguments, summary string, count int) *cobra.Command {
	cmd := &cobra.Command{
		Use:   verb + " " + arguments,
		Short: summary,
		Long: summary + ".\n\nWithout --id or --count, it takes all that there are when it starts. Ctrl-C stops it\n" +
			"cleanly. It fails if any message had to be left in place.",
		Args: cobra.ExactArgs(count),
	}
	ids := cmd.Flags().StringSlice("id", nil, "only the messages with these `ids`")
	first := cmd.Flags().Int64("count", 0, "only the first so many")
	state := cmd.Flags().String("state", "", "only the messages in this `state`: ready or parked")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		body := map[string]any{}
		if cmd.Flags().Changed("state") {
			body["state"] = *state
		}
		if len(args) > 1 {
			body["destination"] = args[1]
		}
		if cmd.Flags().Changed("id") {
			body["ids"] = append([]string{}, *ids...)
		}
		if cmd.Flags().Changed("count") {
			body["count"] = *first
		}
		transfer, err := t.follow(cmd, args[0], verb, body)
		if err != nil {
			return err
		}
		return t.reportTransfer(cmd, transfer)
	}
	return cmd
}

// follow starts a transfer and waits for its end. An interrupt cancels it.
func (t *queueTool) follow(cmd *cobra.Command, queue, verb string, body any) (transfer admin.Transfer, err error) {
	interrupted := cmd.Context().Done()
	cmd.SetContext(context.WithoutCancel(cmd.Context()))
	bar := progress.New(cmd.ErrOrStderr(), "messages")
	defer bar.Clear()
	err = t.call(cmd, http.MethodPost, queue, "/"+verb+"?wait=1", body, &transfer)
	for err == nil && transfer.State == admin.TransferRunning {
		bar.Show(transfer.Moved+transfer.Skipped, transfer.Total)
		path, subject := apiclient.Path("queues", t.vhost, queue, "transfers", transfer.ID), fmt.Sprintf("word from node %s of the %s", transfer.Node, verb)
		select {
		case <-time.After(transferPoll):
		case <-interrupted:
			interrupted, err = nil, t.request(cmd, http.MethodDelete, path, subject, nil, nil)
		}
		if err == nil {
			err = t.request(cmd, http.MethodGet, path, subject, nil, &transfer)
		}
	}
	return transfer, err
}

func (t *queueTool) reportTransfer(cmd *cobra.Command, transfer admin.Transfer) error {
	text := fmt.Sprintf("Moved %d of %d messages.\n", transfer.Moved, transfer.Total)
	for _, problem := range transfer.Problems {
		text += fmt.Sprintf("Skipped %d: %q\n", problem.Count, problem.Reason)
	}
	switch err := t.print(cmd, transfer, text); {
	case err != nil:
		return err
	case transfer.State == admin.TransferFailed:
		return fmt.Errorf("the %s failed: %s", transfer.Kind, transfer.Error)
	case transfer.State == admin.TransferCancelled:
		return fmt.Errorf("the %s was cancelled", transfer.Kind)
	case transfer.Skipped > 0:
		return fmt.Errorf("%d messages were not moved", transfer.Skipped)
	}
	return nil
}
