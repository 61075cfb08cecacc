package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/cmd/warren/internal/apiclient"
)

// queueTool is what the subcommands of `warren queue` share.
type queueTool struct {
	target apiclient.Target
	vhost  string
	asJSON bool
}

func queueCommand() *cobra.Command {
	tool := new(queueTool)
	cmd := &cobra.Command{
		Use:   "queue",
		Short: "Look into a queue, and repair it",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	tool.target.AddFlags(cmd)
	cmd.PersistentFlags().StringVarP(&tool.vhost, "vhost", "p", "/", "virtual `host`")
	cmd.PersistentFlags().BoolVar(&tool.asJSON, "json", false, "print the API's answer in place of text")
	cmd.AddCommand(
		tool.browseCommand(), tool.deleteMessageCommand(),
		tool.transferCommand("redrive", "QUEUE", "Send dead letters back to the queues that they died in, and parked messages to the back of their own", 1),
		tool.transferCommand("move", "QUEUE DESTINATION", "Move messages to another queue", 2),
		tool.pauseCommand("pause", "Stop deliveries, while publishing goes on", "Paused"),
		tool.pauseCommand("resume", "Restart deliveries", "Resumed"),
		tool.groupCommand("redrive-parked", "Offer a stream's consumer group its parked messages again", http.MethodPost, "/redrive", "Redrove"),
		tool.groupCommand("delete-parked", "Let a stream's consumer group pass over its parked messages for good", http.MethodDelete, "", "Deleted"),
		tool.ageCommand(), tool.routeCommand(),
	)
	return cmd
}

// call sends a request about a queue. rest follows the queue's own path.
func (t *queueTool) call(cmd *cobra.Command, method, queue, rest string, body, reply any) error {
	return t.request(cmd, method, apiclient.Path("queues", t.vhost, queue)+rest, fmt.Sprintf("queue %q", queue), body, reply)
}

// request names what is missing, where the API says only that something is.
func (t *queueTool) request(cmd *cobra.Command, method, path, subject string, body, reply any) error {
	err := t.target.Do(cmd.Context(), method, path, body, reply)
	if refusal, ok := errors.AsType[*apiclient.Refusal](err); ok && (refusal.Reason == "Not Found" || refusal.Reason == "vhost_not_found") {
		return fmt.Errorf("there is no %s in vhost %q", subject, t.vhost)
	}
	return err
}

// print writes the text or, if JSON was asked for, the value.
func (t *queueTool) print(cmd *cobra.Command, value any, text string) error {
	if t.asJSON {
		return json.NewEncoder(cmd.OutOrStdout()).Encode(value)
	}
	_, err := fmt.Fprint(cmd.OutOrStdout(), text)
	return err
}

func (t *queueTool) pauseCommand(verb, summary, done string) *cobra.Command {
	return &cobra.Command{
		Use:   verb + " QUEUE",
		Short: summary,
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := t.call(cmd, http.MethodPut, args[0], "/"+verb, nil, nil); err != nil {
				return err
			}
			return t.print(cmd, map[string]bool{"paused": verb == "pause"}, fmt.Sprintf("%s %q.\n", done, args[0]))
		},
	}
}

func (t *queueTool) deleteMessageCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "delete-message QUEUE ID",
		Short: "Delete one ready, delayed or parked message",
		Args:  cobra.ExactArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			path := apiclient.Path("queues", t.vhost, args[0], "messages", args[1])
			if err := t.request(cmd, http.MethodDelete, path, fmt.Sprintf("message %s in a queue %q", args[1], args[0]), nil, nil); err != nil {
				return err
			}
			return t.print(cmd, map[string]string{"deleted": args[1]}, "Deleted.\n")
		},
	}
}

func (t *queueTool) groupCommand(verb, summary, method, action, done string) *cobra.Command {
	cmd := &cobra.Command{Use: verb + " STREAM GROUP", Short: summary, Args: cobra.ExactArgs(2)}
	offset := cmd.Flags().Uint64("offset", 0, "only the message at this `offset`")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		path := apiclient.Path("queues", t.vhost, args[0], "groups", args[1], "parked") + action
		if cmd.Flags().Changed("offset") {
			path += fmt.Sprint("?offset=", *offset)
		}
		var reply struct {
			Count uint64 `json:"count"`
		}
		if err := t.request(cmd, method, path, fmt.Sprintf("group %q of a stream %q", args[1], args[0]), nil, &reply); err != nil {
			return err
		}
		return t.print(cmd, reply, fmt.Sprintf("%s %d parked messages.\n", done, reply.Count))
	}
	return cmd
}

func (t *queueTool) ageCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "age QUEUE",
		Short: "Show how long the oldest message has waited, and when the queue will be empty",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			var q struct {
				Messages *int64 `json:"messages"`
				Age      int64  `json:"oldest_message_age_ms"`
				Drain    *int64 `json:"drain_time_ms"`
				Paused   bool   `json:"paused"`
			}
			if err := t.call(cmd, http.MethodGet, args[0], "", nil, &q); err != nil {
				return err
			} else if q.Messages == nil {
				return fmt.Errorf("queue %q is down", args[0])
			}
			drain := "never, at its present pace"
			if q.Drain != nil {
				drain = (time.Duration(*q.Drain/1000) * time.Second).String()
			}
			return t.print(cmd, q, fmt.Sprintf("Messages:  %d\nOldest:    %s\nEmpty in:  %s\nPaused:    %t\n", *q.Messages, time.Duration(q.Age)*time.Millisecond, drain, q.Paused))
		},
	}
}

func (t *queueTool) routeCommand() *cobra.Command {
	var headers []string
	cmd := &cobra.Command{
		Use:   "route EXCHANGE [ROUTING_KEY]",
		Short: "Show which queues a message would reach, without publishing it",
		Args:  cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			table := map[string]any{}
			for _, header := range headers {
				name, value, found := strings.Cut(header, "=")
				if !found {
					return fmt.Errorf("--header %q is not NAME=VALUE", header)
				} else if table[name] = value; json.Valid([]byte(value)) {
					table[name] = json.RawMessage(value)
				}
			}
			exchange := cmp.Or(args[0], "amq.default")
			var test admin.RouteTest
			body := map[string]any{"routing_key": strings.Join(args[1:], ""), "headers": table}
			if err := t.request(cmd, http.MethodPost, apiclient.Path("exchanges", t.vhost, exchange, "route"), fmt.Sprintf("exchange %q", exchange), body, &test); err != nil {
				return err
			}
			return t.print(cmd, test, describeRoute(test))
		},
	}
	cmd.Flags().StringArrayVarP(&headers, "header", "H", nil, "a header, as `NAME=VALUE`; a value that is JSON is read as such")
	return cmd
}

func describeRoute(test admin.RouteTest) (text string) {
	for _, step := range test.Steps {
		switch b := step.Binding; {
		case b != nil:
			text += fmt.Sprintf("%q -> %s %q, bound by %q", step.Exchange, b.DestinationType, b.Destination, b.RoutingKey)
			if arguments, err := json.Marshal(b.Arguments); err == nil && len(b.Arguments) > 0 {
				text += " and " + string(arguments)
			}
			text += "\n"
		case step.Action == "delay":
			text += fmt.Sprintf("%q holds it for its x-delay\n", step.Exchange)
		default:
			text += fmt.Sprintf("%q -> its alternate exchange %q\n", step.Exchange, step.Alternate)
		}
	}
	if !test.Routed {
		return text + "It would reach no queue.\n"
	}
	return text + fmt.Sprintf("It would reach %s.\n", strings.Trim(fmt.Sprintf("%q", test.Queues), "[]"))
}
