//go:build unix

package main

import (
	"strings"
	"testing"
)

func TestStoppedNodeIsBackedUpAndRecoveredFromTheCommandLine(t *testing.T) {
	t.Parallel()
	n := startNode(t, "--restored")
	n.declare("orders")
	n.fails(1, "stop the node first", "cluster", "recover", "--yes")
	n.fails(1, "stop the node first", "backup", "--stopped", "file")
	n.stop()

	n.fails(1, "give --stopped", "backup", "file")
	wantText(t, n.ok("backup", "--stopped", "file"), "Backed up the definitions")
	wantText(t, n.ok("restore", "--check", "file"), "is whole")
	n.fails(1, "is not a node's data directory", "cluster", "recover", "--data", ".")
	identity := n.read("data/node.db")
	n.reading("no\n").fails(1, "nothing was changed", "cluster", "recover")
	if n.read("data/node.db") != identity {
		t.Error("the directory changed without a confirmation")
	}
	wantText(t, n.reading("yes\n").ok("cluster", "recover"), "Recovered.")
	wantText(t, n.serve(strings.Fields(onlyAMQP)...).ok("cluster", "status"), "-recovered-1-")
}
