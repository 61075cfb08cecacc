package main

import (
	"bytes"
	"context"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/cmd/warren/internal/migrate"
	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/mgmt"
	"github.com/warrenmq/warren/test/brokertest"
)

// managed is a node in this process, with its HTTP API.
type managed struct {
	*brokertest.Node
	t   *testing.T
	api string
}

func startManaged(t *testing.T, options ...brokertest.Option) managed {
	n, s := brokertest.Start(t, options...), settings.Default()
	s.DataDir, s.Clock, s.HTTP.Plain, s.Metrics.Plain = n.DataDir, n.Clock, []string{"127.0.0.1:0"}, nil
	server, err := mgmt.Start(&s, n.Admin())
	brokertest.Must(t, err)
	t.Cleanup(func() { brokertest.Must(t, server.Close()) })
	m := managed{Node: n, t: t}
	for _, l := range n.Admin().Health().Listeners {
		if l.Protocol == "http" {
			m.api = (&url.URL{Scheme: "http", User: url.UserPassword("guest", "guest"), Host: fmt.Sprintf("%s:%d", l.Address, l.Port)}).String()
		}
	}
	return m
}

// try runs a command against the node, and returns what it printed, with its error last.
func (m managed) try(ctx context.Context, args ...string) (string, error) {
	var out bytes.Buffer
	root := &cobra.Command{SilenceUsage: true, SilenceErrors: true}
	root.AddCommand(queueCommand(), backupCommand(), restoreCommand(), migrate.Command())
	root.SetArgs(append(args, "--url", m.api))
	root.SetOut(&out)
	root.SetErr(&out)
	err := root.ExecuteContext(ctx)
	return fmt.Sprint(out.String(), err), err
}

func (m managed) expect(succeeds bool, line string, parts []string) string {
	m.t.Helper()
	out, err := m.try(m.t.Context(), strings.Fields(line)...)
	if succeeds != (err == nil) {
		m.t.Fatalf("warren %s: %s", line, out)
	}
	for _, part := range parts {
		if !strings.Contains(out, part) {
			m.t.Fatalf("warren %s: no %q in:\n%s", line, part, out)
		}
	}
	return out
}

func (m managed) says(line string, parts ...string) string {
	m.t.Helper()
	return m.expect(true, line, parts)
}

func (m managed) refuses(line string, parts ...string) {
	m.t.Helper()
	m.expect(false, line, parts)
}

func TestQueueCommandsInspectAndRepairAQueue(t *testing.T) {
	m := startManaged(t)
	m.Declare("dead")
	m.Declare("work", brokertest.DeadLetterTo("dead"), brokertest.TTL(time.Minute))
	m.PublishConfirmed("work", "first", "\x1b[2Jpoison", "third", "fourth")
	m.Clock.Advance(time.Minute)
	m.WantDepth("dead", 4)
	m.Clock.Advance(time.Minute)

	m.says("queue age dead", "Messages:  4", "Oldest:    1m0s")
	m.says("queue browse dead -n 1", `"first"`, "work: expired", "--cursor")
	m.says("queue browse dead --json --contains third", `"payload":"third"`, `"next_cursor":null`)
	id := strings.Fields(strings.Split(m.says("queue browse dead --contains poison", `"\x1b[2Jpoison"`), "\n")[1])[0]
	m.says("queue delete-message dead " + id)
	m.refuses("queue delete-message dead "+id, "there is no message "+id)
	m.says("queue redrive dead --count 1", "Moved 1 of 1")
	m.refuses("queue redrive dead --id "+id, "Moved 0 of 1", "not ready")
	m.refuses("queue redrive dead --id=", "ids must name")
	m.refuses("queue move dead none", "'none' does not exist")
	m.says("queue pause work", "Paused")
	m.says("queue move dead work", "Moved 2 of 2")
	m.says("queue age work --json", `"paused":true`)
	m.says("queue resume work", "Resumed")
	m.WantMessages("work", "first", "third", "fourth")

	brokertest.Must(t, m.Channel().QueueBind("work", "", "amq.headers", false, map[string]any{"size": 9}))
	m.says("queue route amq.headers -H size=9", `-> queue "work"`, `It would reach "work".`)
	m.says("queue route amq.topic a.b", "no queue")
	m.refuses("queue browse none", `there is no queue "none" in vhost "/"`)
}

func TestQueueCommandsShowAndRedriveParkedMessages(t *testing.T) {
	m := startManaged(t)
	m.Declare("orders")
	m.Declare("log", brokertest.Stream())
	for queue, arguments := range map[string]amqp.Table{"orders": nil, "log": {"x-stream-group": "billing", "x-stream-offset": "first"}} {
		m.PublishConfirmed(queue, "first", "second")
		ch := m.Channel()
		brokertest.Must(t, ch.Qos(1, 0, false))
		deliveries, err := ch.Consume(queue, "", false, false, false, false, arguments)
		brokertest.Must(t, err)
		for range 2 * 21 {
			brokertest.Must(t, brokertest.Receive(t, deliveries).Reject(true))
		}
		brokertest.Must(t, ch.Close())
	}

	m.says("queue browse orders --state parked", "parked: delivery_limit", `"first"`, `"second"`)
	m.says("queue redrive orders --state parked", "Moved 2 of 2")
	m.WantMessages("orders", "first", "second")
	m.says("queue delete-parked log billing --offset 0", "Deleted 1 parked")
	m.says("queue browse log --state parked --group billing", `"second"`)
	m.says("queue redrive-parked log billing", "Redrove 1 parked")
	m.refuses("queue redrive-parked log audit", `no group "audit"`)
}

func TestABackupFileIsWholeOrAbsent(t *testing.T) {
	from, to := startManaged(t), startManaged(t)
	from.Declare("q")
	from.PublishConfirmed("q", "a", "b")
	t.Chdir(t.TempDir())
	from.says("backup good", "2 messages")
	good, err := os.ReadFile("good")
	brokertest.Must(t, err)
	brokertest.Must(t, os.WriteFile("short", good[:len(good)-9], 0o600))

	stranger := from
	stranger.api = strings.Replace(from.api, ":guest@", ":wrong@", 1)
	stranger.refuses("backup good", "not authorised")
	if names, _ := filepath.Glob("*"); len(names) != 2 {
		t.Fatalf("a failed backup left %q", names)
	}
	to.says("restore --check good", "is whole")
	to.refuses("restore short", "truncated")
	to.says("restore good", "1 queues and 2 messages")
	to.refuses("restore good", "empty broker")
	to.WantMessages("q", "a", "b")
}
