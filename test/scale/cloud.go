//go:build linux

package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

const (
	linkDelay = time.Millisecond // In each direction.
	syncTime  = 2 * time.Millisecond

	// A commit is a trip to a follower, its sync and the trip back. The leader syncs meanwhile.
	localCommit = 2*linkDelay + syncTime
	// A commit of a shard that another node leads adds the trip to that node and back.
	remoteCommit = localCommit + 2*linkDelay
)

// cloudWorkload has the name and the arguments that scripts/compare gives it.
type cloudWorkload struct {
	name, arguments string
	// inFlight steps or messages, which each wait for one commit, make the bound.
	inFlight int
	commit   time.Duration
}

func cloudWorkloads() []cloudWorkload {
	return []cloudWorkload{
		{"quorum-x3-serial", "--confirm 1", 1, localCommit},
		{"web-x3", "web --workers 32", 32, localCommit},
		{"worker-x3", "worker", 1, localCommit},
		{"workers-x3", "worker --workers 16", 16, localCommit},
		{"get-x3", "get", 1, localCommit},
		{"tx-x3", "tx --workers 8", 8, remoteCommit},
		{"churn-x3", "churn --workers 8", 8, localCommit},
		{"fanout-x3", "fanout --workers 8 --size 16384", 8, remoteCommit},
		{"quorum-x3", "", 1000, localCommit},
	}
}

// cloud runs workloads for 5 s each on three nodes whose links and disks are as slow as those of
// three zones. A workload passes its bound only if the broker spares its steps the wait for a commit.
func cloud(t *trial) {
	workloads := cloudWorkloads()
	if only := strings.Split(t.only, ","); t.only != "" {
		workloads = slices.DeleteFunc(workloads, func(w cloudWorkload) bool { return !slices.Contains(only, w.name) })
		t.want("workloads in -only that the trial knows", len(workloads), len(only))
	}
	// The delays need little CPU, and a second thread would spend more on being woken.
	runtime.GOMAXPROCS(1)
	defer runtime.SetDefaultGOMAXPROCS()
	rig, own := &delays{fail: t.must}, t.medianSyncTime()
	syncs := &syncDelay{delays: rig, delay: max(0, syncTime-own)}
	t.report("delays", "%v on each link each way; %v before each sync, which takes %v itself", linkDelay, round(syncs.delay), round(own))
	var listeners []net.Listener
	nodes := t.startNodes(3, func(n *node) {
		listener, err := net.Listen("tcp", n.address(delayedPeerPort))
		t.must(err)
		go rig.delayLinks(listener, n.address(peerPort), linkDelay)
		n.dialAt, n.syncs, listeners = delayedPeerPort, syncs, append(listeners, listener)
	})
	for _, w := range workloads {
		began, rigBefore, syncsBefore := time.Now(), t.ownCPU(), syncs.count.Load()
		figures := nodes[0].perf(w.arguments, time.Duration(t.sized(5000))*time.Millisecond)
		took, synced := time.Since(began).Seconds(), syncs.count.Load()-syncsBefore
		if synced == 0 {
			t.must(errors.New("no sync was delayed, so the nodes make their data durable in a way that this trial does not know"))
		}
		rate, bound := figures["steps_per_s"]+figures["messages_per_s"], float64(w.inFlight)/w.commit.Seconds()
		t.report(w.name, "%6.0f/s, %4.0f%% of %6.0f/s (%d per %v); p50 %.1f ms, p99 %.1f ms; CPU %.0f µs each; %.0f syncs/s; the delays took %.0f%% of a core and ended %v late",
			rate, 100*rate/bound, bound, w.inFlight, w.commit, figures["latency_p50_ms"], figures["latency_p99_ms"],
			figures["broker_cpu_us_each"], float64(synced)/took, 100*(t.ownCPU()-rigBefore).Seconds()/took, rig.takeOvershoot())
	}
	for _, listener := range listeners {
		t.must(listener.Close())
	}
}

// perf runs `warren perf` against the node, and returns its figures.
func (n *node) perf(arguments string, duration time.Duration) (figures map[string]float64) {
	cmd := exec.Command(cmp.Or(n.client, n.binary), "perf", "--json", "--quiet", "--time", duration.String(), "--url", "amqp://guest:guest@"+n.address(amqpPort)+"/")
	for _, member := range n.nodes {
		cmd.Args = append(cmd.Args, fmt.Sprint("--pids=", member.process.Pid))
	}
	cmd.Args, cmd.Stderr = append(cmd.Args, strings.Fields(arguments)...), os.Stderr
	output, err := cmd.Output()
	n.must(err)
	n.must(json.Unmarshal(output, &figures))
	return figures
}

// medianSyncTime times the sync of one page that is written over.
func (t *trial) medianSyncTime() time.Duration {
	file, err := os.Create(filepath.Join(t.dir, "sync-probe"))
	t.must(err)
	times := make([]time.Duration, 51)
	for i := range times {
		_, err := file.WriteAt(make([]byte, os.Getpagesize()), 0)
		t.must(err)
		began := time.Now()
		t.must(unix.Fdatasync(int(file.Fd())))
		times[i] = time.Since(began)
	}
	t.must(file.Close())
	slices.Sort(times)
	return times[len(times)/2]
}

func (t *trial) ownCPU() time.Duration {
	var usage unix.Rusage
	t.must(unix.Getrusage(unix.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}
