package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

const (
	browsePageSize = 1000
	// previewBytes is how much of a body fits in a row.
	previewBytes = 60
)

// browsedPage keeps the items as the node sent them, for --json.
type browsedPage struct {
	Items []json.RawMessage `json:"items"`
	Next  *string           `json:"next_cursor"`
}

func (t *queueTool) browseCommand() *cobra.Command {
	var limit int
	texts := map[string]*string{}
	cmd := &cobra.Command{
		Use:   "browse QUEUE",
		Short: "List a queue's or a stream's messages, changing nothing",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if limit < 1 {
				return errors.New("--limit must be at least 1")
			}
			query := url.Values{}
			if !t.asJSON {
				query.Set("truncate", strconv.Itoa(previewBytes))
			}
			for name, value := range texts {
				if *value != "" {
					query.Set(name, *value)
				}
			}
			all, err := t.browse(cmd, args[0], query, limit)
			if err != nil {
				return err
			}
			text, err := describeMessages(all)
			return errors.Join(err, t.print(cmd, all, text))
		},
	}
	cmd.Flags().IntVarP(&limit, "limit", "n", 20, "the most messages to list")
	for name, usage := range map[string]string{
		"state":     "only these `states`: ready, unacked, delayed, forwarding or parked, with commas",
		"group":     "with --state parked, only what this `group` of a stream has parked",
		"contains":  "only messages with this `text` in their body, routing key or properties",
		"cursor":    "start at this `id`",
		"offset":    "start a stream at this `offset`, or at first or last",
		"timestamp": "start a stream at this `time`: Unix milliseconds, or RFC 3339",
		"truncate":  "show this many `bytes` of each body (default 60, or 50000 with --json)",
	} {
		texts[name] = cmd.Flags().String(name, "", usage)
	}
	return cmd
}

// browse asks for page after page, since a search may find nothing on many.
func (t *queueTool) browse(cmd *cobra.Command, queue string, query url.Values, limit int) (browsedPage, error) {
	all := browsedPage{Items: []json.RawMessage{}}
	for {
		var page browsedPage
		query.Set("limit", strconv.Itoa(min(limit-len(all.Items), browsePageSize)))
		if err := t.call(cmd, http.MethodGet, queue, "/messages?"+query.Encode(), nil, &page); err != nil {
			return all, err
		}
		if all.Items, all.Next = append(all.Items, page.Items...), page.Next; page.Next == nil || len(all.Items) >= limit {
			return all, nil
		}
		query.Set("cursor", *page.Next)
	}
}

func describeMessages(page browsedPage) (string, error) {
	if len(page.Items) == 0 {
		return "No messages.\n", nil
	}
	rows := []string{"ID\tSTATE\tARRIVED\tKEY\tDIED IN\tBYTES\tBODY"}
	for _, raw := range page.Items {
		var m struct {
			ID, State, Payload string
			ParkedFor          string `json:"parked_reason"`
			Arrived            int64  `json:"arrived_at"`
			Key                string `json:"routing_key"`
			Size               int    `json:"payload_bytes"`
			Encoding           string `json:"payload_encoding"`
			Properties         struct{ Headers map[string]any }
		}
		if err := json.Unmarshal(raw, &m); err != nil {
			return "", err
		}
		// Quoting keeps a publisher's control characters from the terminal.
		died, body := "-", strconv.Quote(m.Payload)
		if queue, ok := m.Properties.Headers["x-last-death-queue"].(string); ok {
			died = strconv.Quote(fmt.Sprintf("%s: %v", queue, m.Properties.Headers["x-last-death-reason"]))
		}
		if m.ParkedFor != "" {
			m.State += ": " + m.ParkedFor
		}
		if m.Encoding == "base64" {
			body = "base64 " + body
		}
		rows = append(rows, fmt.Sprintf("%s\t%s\t%s\t%q\t%s\t%d\t%s", m.ID, m.State, time.UnixMilli(m.Arrived).UTC().Format(time.RFC3339), m.Key, died, m.Size, body))
	}
	if page.Next != nil {
		rows = append(rows, "There are more: go on with --cursor "+*page.Next)
	}
	return aligned(strings.Join(rows, "\n") + "\n"), nil
}
