//go:build unix && rabbitmq

package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/rabbitmq/rabbitmq-stream-go-client/pkg/stream"

	"github.com/warrenmq/warren/test/brokertest"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed of the runs with faults")
	seedCount = flag.Uint64("seeds", 4, "how many seeds to run")
)

const faultsPerSeed = 15

func addFaultTrials(trials map[string]func(*trial)) {
	for seed := *firstSeed; seed < *firstSeed+*seedCount; seed++ {
		trials[fmt.Sprint("FaultsLoseNothing-seed-", seed)] = func(tr *trial) { faultsLoseNothing(tr, rand.New(rand.NewPCG(seed, 0))) }
	}
}

// A fault strikes one run when so many HTTP requests and answers have passed, or so many bytes
// have come from the source's other ports. It counts from the first request about its queue.
type fault struct {
	kind            string
	requests, bytes atomic.Int64
	cmd             atomic.Pointer[exec.Cmd]
	armed, struck   atomic.Bool
}

var errStruck = errors.New("a fault has struck")

// pass counts down, and returns an error if what is passing is to be lost.
func (f *fault) pass(left *atomic.Int64, size int) error {
	if f.armed.Load() && left.Add(-int64(size)) < 0 && !f.struck.Swap(true) {
		if signal := map[string]os.Signal{"kill": os.Kill, "interrupt": os.Interrupt}[f.kind]; signal != nil {
			_ = f.cmd.Load().Process.Signal(signal) // It may just have ended.
		}
	}
	if f.struck.Load() && f.kind != "interrupt" {
		return errStruck
	}
	return nil
}

// Write counts what the source sends.
func (f *fault) Write(b []byte) (int, error) { return len(b), f.pass(&f.bytes, len(b)) }

// proxy returns an address that leads to one of the source's, until the fault strikes.
func (f *fault) proxy(tr *trial, address string) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	brokertest.Must(tr.t, err)
	var copying sync.WaitGroup
	tr.t.Cleanup(func() { _ = l.Close(); copying.Wait() })
	join := func(to io.Writer, from, other net.Conn) {
		_, _ = io.Copy(to, from) // However it ends, both ends are closed.
		_, _ = from.Close(), other.Close()
	}
	copying.Go(func() {
		for near, err := l.Accept(); err == nil; near, err = l.Accept() {
			far, err := net.Dial("tcp", address)
			if err != nil {
				tr.t.Error(err, near.Close())
				return
			}
			copying.Go(func() { join(far, near, far) })
			copying.Go(func() { join(io.MultiWriter(f, near), far, near) })
		}
	})
	return l.Addr().String()
}

func (tr *trial) runWithFault(random *rand.Rand, queue string) {
	f := &fault{kind: []string{"kill", "kill", "interrupt", "lost connections"}[random.IntN(4)]}
	requests, bytes := random.Int64N(30), random.Int64N(150_000)
	if queue == "stream" {
		requests, bytes = requests/3, bytes*30
	}
	f.requests.Store(requests)
	f.bytes.Store(bytes)
	see := func(r *http.Request, _ bool) error {
		if strings.Contains(r.URL.Path, tr.vhost+"/"+queue) {
			f.armed.Store(true)
		}
		return f.pass(&f.requests, 1)
	}
	f.cmd.Store(tr.command(see, "--messages", "--from-amqp", "amqp://"+f.proxy(tr, tr.amqp), "--from-stream", "rabbitmq-stream://"+f.proxy(tr, tr.stream)))
	out, err := f.cmd.Load().CombinedOutput()
	_, last, _ := strings.Cut(string(out), "operator policies for quorum queues.")
	tr.t.Logf("%s: %s after %d requests or %d bytes, struck %t: %v%s", queue, f.kind, requests, bytes, f.struck.Load(), err, last)
}

// faultsLoseNothing fills one queue or stream before each run, and has the fault strike there.
func faultsLoseNothing(tr *trial, random *rand.Rand) {
	tr.declare("limit-0", "quorum", amqp.Table{"x-delivery-limit": 0})
	tr.declare("limit-2", "quorum", amqp.Table{"x-delivery-limit": 2, "x-single-active-consumer": true})
	tr.declare("priorities", "classic", amqp.Table{"x-max-priority": 5, "x-message-ttl": 3_600_000})
	_, err := tr.channel(tr.conn).QueueDeclare("auto-delete", true, true, false, false, nil)
	brokertest.Must(tr.t, err)
	tr.declare("stream", "stream", nil)
	tr.migrate(passAll, "", 0)
	names, sent := []string{"limit-0", "limit-2", "priorities", "auto-delete", "stream"}, map[string][]string{}
	for run := range faultsPerSeed {
		name := names[run%len(names)]
		bodies := brokertest.Numbered(fmt.Sprint(name, "-", run), 1000)
		if sent[name] = append(sent[name], bodies...); name == "stream" {
			tr.produce(name, batched(stream.Compression{}.None()), bodies...)
		} else {
			tr.publish(tr.conn, name, bodies...)
		}
		tr.runWithFault(random, name)
		tr.wantNoneMissing(sent)
	}
	tr.succeeds()
	for _, name := range names {
		wantAll(tr.t, tr.to.browse(tr.vhost, name), sent[name])
	}
	tr.wantSameStream("stream", len(sent["stream"]))
	if left := append(tr.names("queues"), tr.names("policies")...); len(left) != len(names) {
		tr.t.Fatalf("the source is left with %q", left)
	}
}

// wantNoneMissing requires the source's queues to hold as many messages as Warren lacks. They
// cannot be read without a cost, so which ones they hold shows only after the last run.
func (tr *trial) wantNoneMissing(sent map[string][]string) {
	tr.t.Helper()
	brokertest.Eventually(tr.t, "each message is at the source or in Warren", func() bool {
		missing := 0
		for _, name := range tr.names("queues") {
			if name == "stream" || name == rescuePrefix+"lock" {
				continue
			}
			missing += len(sent[name]) - tr.depth(name)
			if sent[name] != nil {
				stored := map[string]bool{}
				for _, m := range tr.to.browse(tr.vhost, name) {
					stored[string(m.Body)] = true
				}
				missing -= len(stored)
			}
		}
		return missing <= 0
	})
}
