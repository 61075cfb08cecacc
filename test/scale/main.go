//go:build linux

// Command scale measures the warren binary at sizes that no test reaches. Each
// trial starts its own nodes on loopback, prints figures, and fails if messages
// or queues go missing. It judges no time or size: those depend on the machine.
// Memory and CPU time are read from /proc.
package main

import (
	"context"
	"crypto/rand"
	"flag"
	"fmt"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
)

type options struct {
	binary   string
	client   string
	only     string
	port     int
	fraction float64
	idle     time.Duration
	timeout  time.Duration
}

func trials() map[string]func(*trial) {
	return map[string]func(*trial){
		"backlog": backlog, "delayed": delayed, "groups": stuckGroup,
		"queues": manyQueues, "connections": manyConnections, "fanout": fanOut, "large": largeBesideSmall,
		"neveracking": neverAcking, "publishers": largePublishersOnOne, "publishers3": largePublishersOnThree,
		"unread": unread, "unfinished": unfinished, "sockets": idleSockets,
		"consumers": manyConsumers, "nack": massNack,
		"batch": compressedBatch, "bodies": oneBody, "scheduled": scheduledAtRandom,
		"state":   largeState,
		"catchup": catchUp, "saturation": saturation, "soak": soak, "cloud": cloud,
		"spread": spread, "growth": growth,
		"keys": manyKeys(1, 256<<20), "keys-spread": manyKeys(50_000, 512<<20), "keys-cluster": keysInACluster,
	}
}

func main() {
	var o options
	flag.StringVar(&o.binary, "binary", "bin/warren", "the program to measure")
	flag.StringVar(&o.client, "client", "", "the program whose perf command the trial cloud runs (default that of -binary)")
	flag.StringVar(&o.only, "only", "", "the workloads of the trial cloud to run, with commas between them (default all)")
	flag.IntVar(&o.port, "port", 7600, "the first of 30 loopback ports to use")
	flag.Float64Var(&o.fraction, "fraction", 1, "the share of each trial's full size to run")
	flag.DurationVar(&o.idle, "idle", 30*time.Second, "how long to watch an idle node")
	flag.DurationVar(&o.timeout, "timeout", 30*time.Minute, "when to give a trial up")
	flag.Parse()
	known := slices.Sorted(maps.Keys(trials()))
	names := flag.Args()
	if len(names) == 0 {
		names = slices.DeleteFunc(slices.Clone(known), func(name string) bool { return name == "soak" }) // It takes 20 minutes.
	}
	if o.fraction <= 0 || o.idle <= 0 || slices.ContainsFunc(names, func(name string) bool { return trials()[name] == nil }) {
		fmt.Fprintf(os.Stderr, "usage: scale [flags] [%s]...\n-fraction and -idle must be above 0\n", strings.Join(known, "|"))
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	for _, name := range names {
		fmt.Printf("%s, at %g of its size\n", name, o.fraction)
		run(ctx, o, trials()[name])
	}
}

// trial is one measurement, with the nodes and the directory that it uses.
type trial struct {
	options
	dir, secret string

	mu    sync.Mutex // Guards nodes and their processes.
	nodes []*node
}

func run(ctx context.Context, o options, measure func(*trial)) {
	t := &trial{options: o, secret: rand.Text()}
	dir, err := os.MkdirTemp("", "warren-scale-")
	t.must(err)
	t.dir = dir
	ctx, cancel := context.WithTimeout(ctx, o.timeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { t.must(ctx.Err()) })()
	measure(t)
	for _, n := range t.nodes {
		n.kill()
	}
	t.must(os.RemoveAll(dir))
}

// must ends the program and its nodes at an error, from any goroutine. It keeps the logs.
func (t *trial) must(err error) {
	if err == nil {
		return
	}
	t.mu.Lock()
	for _, n := range t.nodes {
		n.killLocked()
		_ = os.RemoveAll(n.dataDir()) // The first error matters more.
	}
	fmt.Fprintf(os.Stderr, "failed: %v\nthe nodes' logs are in %s\n", err, t.dir)
	os.Exit(1)
}

func (t *trial) want(what string, got, want int) {
	if got != want {
		t.must(fmt.Errorf("%s: got %d, want %d", what, got, want))
	}
}

// sized scales a full size by -fraction.
func (t *trial) sized(full int) int { return max(1, int(float64(full)*t.fraction)) }

func (t *trial) report(what, format string, args ...any) {
	fmt.Printf("  %-34s %s\n", what, fmt.Sprintf(format, args...))
}

// timed reports how long some work takes, and the CPU time that all nodes spend
// meanwhile, which depends less on what else the machine is doing.
func (t *trial) timed(what string, work func()) {
	before, began := t.cpu(), time.Now()
	work()
	t.report(what, "%v (CPU %v)", round(time.Since(began)), t.cpu()-before)
}

func (t *trial) cpu() (total time.Duration) {
	for _, n := range t.nodes {
		total += n.cpu()
	}
	return total
}

func (t *trial) reportMemory(when string) {
	for _, n := range t.nodes {
		t.report(n.name+" memory "+when, "%d MiB (peak %d)", n.procValue("status", "VmRSS")>>10, n.procValue("status", "VmHWM")>>10)
	}
}

// reportIdle lets the work that follows a load end, and then watches the nodes.
func (t *trial) reportIdle() {
	time.Sleep(t.idle / 2)
	var before []time.Duration
	for _, n := range t.nodes {
		before = append(before, n.cpu())
	}
	time.Sleep(t.idle)
	for i, n := range t.nodes {
		t.report(n.name+" CPU when idle", "%.1f%% of a core", 100*(n.cpu()-before[i]).Seconds()/t.idle.Seconds())
	}
	t.reportMemory("when idle")
}

func round(d time.Duration) time.Duration { return d.Round(100 * time.Microsecond) }
