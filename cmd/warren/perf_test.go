//go:build unix

package main

import (
	"encoding/json"
	"strings"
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
