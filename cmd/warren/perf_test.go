//go:build unix

package main

import (
	"encoding/json"
	"strings"
	"sync"
	"testing"

	"github.com/warrenmq/warren/test/brokertest"
)

func (n *runningNode) perf(args string) (figures map[string]float64, r result) {
	n.t.Helper()
	r = n.run(strings.Fields("perf --json --time 1m " + args)...)
	if err := json.Unmarshal([]byte(r.stdout), &figures); err != nil {
		n.t.Fatalf("%s gave %+v", args, r)
	}
	return figures, r
}

func TestPerfAccountsForEveryMessage(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	for args, messages := range map[string]float64{
		"--count 3000 --queues 2 --exchange topic --headers 3":                       6000,
		"--count 3000 --type classic --size 16 --transient --confirm 0 --prefetch 0": 3000,
		"--count 5 --size 300000 --confirm 1 --prefetch 1 --rate 500":                5,
		"backlog --count 2000 --type stream":                                         2000,
		"--count 500 --client amqp091-go --exchange headers":                         500,
	} {
		figures, r := n.perf(args)
		if r.code != 0 || figures["sent"] != messages || figures["received"] != messages || figures["messages_per_s"]+figures["drain_per_s"] <= 0 {
			t.Errorf("%s gave %+v", args, r)
		}
	}
	for _, mode := range []string{"declare", "connect"} {
		if figures, r := n.perf(mode + " --count 10"); r.code != 0 || figures[mode+"s_per_s"] <= 0 {
			t.Errorf("%s gave %+v", mode, r)
		}
	}
	if left := n.ok("ctl", "list_queues", "-s") + n.ok("ctl", "list_exchanges", "-s"); strings.Contains(left, "perf") {
		t.Errorf("these are left:\n%s", left)
	}
	n.fails(1, "ACCESS_REFUSED", "perf", "--url", n.url("guest:wrong", ""))
	n.fails(1, "--size is from 16", "perf", "--size", "15")
}

func TestPerfApplicationsTakeTheirStepsAndLeaveNothing(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	for args, steps := range map[string]float64{
		"web --workers 8 --count 100":                    100,
		"worker --workers 4 --count 1100 --type classic": 1100, // The backlog is filled twice.
		"get --workers 2 --count 20 --size 16":           20,
		"rpc --workers 3 --count 50 --type classic":      50,
		"tx --workers 4 --count 40 --size 16":            40,
		"fanout --workers 2 --count 10 --queues 3":       10,
		"churn --workers 2 --count 6":                    6,
	} {
		if figures, r := n.perf(args); r.code != 0 || figures["steps"] != steps || figures["steps_per_s"] <= 0 || figures["latency_p99_ms"] <= 0 {
			t.Errorf("%s gave %+v", args, r)
		}
	}
	if left := n.ok("ctl", "list_queues", "-s") + n.ok("ctl", "list_exchanges", "-s"); strings.Contains(left, "perf") || strings.Contains(left, "amq.gen") {
		t.Errorf("these are left:\n%s", left)
	}
	n.fails(1, "--workers does not apply to flow", "perf", "--workers", "2")
	n.fails(1, "--prefetch does not apply to get", "perf", "get", "--prefetch", "2")
	n.fails(1, "--type is classic or quorum for web", "perf", "web", "--type", "stream")
	n.fails(1, "--workers is from 1", "perf", "web", "--workers", "0")
}

func TestPerfApplicationsFailOnALostOrRefusedMessage(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	fails := func(complaint, args string) {
		t.Helper()
		n.fails(1, complaint, strings.Fields("perf --type classic --size 16 --count 10 --patience 3s "+args)...)
	}
	n.ok("ctl", "set_policy", "cap", "^perf", `{"max-length": 4}`)
	var waiting sync.WaitGroup
	waiting.Go(func() { fails("holds 4 messages, and it should be 10", "fanout --queues 2") })
	waiting.Go(func() { fails("nothing has moved", "worker") })
	fails("a get found nothing", "get")
	waiting.Wait()
	n.ok("ctl", "set_policy", "cap", "^perf", `{"max-length": 4, "overflow": "reject-publish"}`)
	fails("the broker refused a message", "fanout --queues 2")
	n.prints("", "ctl", "list_queues", "-s")
}

func TestPerfTellsLossFromRefusal(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.ok("ctl", "set_policy", "cap", "^perf", `{"max-length": 30, "overflow": "reject-publish"}`)
	if figures, r := n.perf("backlog --type classic --count 100"); r.code != 0 || figures["refused"] != 70 || figures["lost"] != 0 {
		t.Errorf("a full queue gave %+v", r)
	}
	n.ok("ctl", "set_policy", "cap", "^perf", `{"max-length": 30}`)
	if figures, r := n.perf("backlog --type classic --count 100 --patience 3s"); r.code != 1 || figures["lost"] != 70 {
		t.Errorf("a queue that drops gave %+v", r)
	}
	brokertest.Must(t, n.process.Process.Kill())
	n.fails(1, "connect", "perf")
}
