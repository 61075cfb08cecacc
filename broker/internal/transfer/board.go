package transfer

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/relay"
	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/queue/wire"
)

const (
	maxRunning = 16
	// An ended transfer is shown for keepFor, unless maxKept later ones push it out.
	maxKept  = 1000
	keepFor  = time.Hour
	idLength = 12
)

var errStopping = errors.New("the node was stopped")

// Board runs and remembers the transfers of one node.
type Board struct {
	core  *core.Core
	node  string
	clock clock.Clock
	log   *slog.Logger

	// life ends when the node stops, and lingering a little later, so that batches can finish.
	life, lingering context.Context
	stop            context.CancelCauseFunc
	workers         sync.WaitGroup

	mu      sync.Mutex
	jobs    []*job // Oldest first.
	running int
}

// NewBoard returns a board with no transfer.
func NewBoard(c *core.Core, node string, clock clock.Clock, log *slog.Logger) *Board {
	life, stop := context.WithCancelCause(context.Background())
	return &Board{core: c, node: node, clock: clock, log: log, life: life, lingering: relay.Linger(life), stop: stop}
}

// Start begins a transfer, and returns its progress once it or ctx has ended.
func (b *Board) Start(ctx context.Context, user string, plan Plan) (admin.Transfer, error) {
	j, err := b.start(user, plan)
	if err != nil {
		return admin.Transfer{}, err
	}
	j.await(ctx)
	return j.snapshot(), nil
}

func (b *Board) start(user string, plan Plan) (*job, error) {
	spans, total := plan.scope()
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.life.Err() != nil {
		return nil, fmt.Errorf("%w: %w", admin.ErrUnavailable, errStopping)
	} else if b.running == maxRunning {
		return nil, fmt.Errorf("%w: this node is running %d moves and redrives, which is the most that it may", admin.ErrUnavailable, maxRunning)
	}
	ctx, cancel := context.WithCancelCause(b.life)
	j := &job{Plan: plan, core: b.core, cancel: cancel, ended: make(chan struct{}), closed: map[wire.ID]string{}, progress: admin.Transfer{
		ID: strings.ToLower(rand.Text()[:idLength]), Kind: "move", VHost: plan.Source.VHost, Queue: plan.Source.Name, Destination: plan.Destination,
		User: user, Node: b.node, State: admin.TransferRunning, Total: total, StartedAt: b.clock.Now().UnixMilli(),
	}}
	if plan.Destination == "" {
		j.progress.Kind = "redrive"
	}
	b.forgetOld()
	b.jobs, b.running = append(b.jobs, j), b.running+1
	b.workers.Go(func() {
		defer cancel(nil)
		err := j.run(ctx, b.lingering, spans)
		b.mu.Lock()
		b.running--
		b.mu.Unlock()
		j.end(err, b.clock.Now().UnixMilli())
		t := j.snapshot()
		b.log.Info("A "+t.Kind+" has ended", "vhost", t.VHost, "queue", t.Queue, "user", t.User, "state", t.State, "moved", t.Moved, "skipped", t.Skipped, "error", t.Error)
	})
	return j, nil
}

func (b *Board) forgetOld() {
	excess, oldest := len(b.jobs)-maxKept, b.clock.Now().Add(-keepFor).UnixMilli()
	b.jobs = slices.DeleteFunc(b.jobs, func(j *job) bool {
		t := j.snapshot()
		forget := t.State != admin.TransferRunning && (excess > 0 || t.EndedAt < oldest)
		if forget {
			excess--
		}
		return forget
	})
}

func (b *Board) of(source admin.Ref) (jobs []*job) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.forgetOld()
	for _, j := range slices.Backward(b.jobs) {
		if j.Source.VHost == source.VHost && j.Source.Name == source.Name {
			jobs = append(jobs, j)
		}
	}
	return jobs
}

// List returns the transfers from a queue, the newest first.
func (b *Board) List(source admin.Ref) (list []admin.Transfer) {
	for _, j := range b.of(source) {
		list = append(list, j.snapshot())
	}
	return list
}

// Cancel ends a transfer after its present batch, and reports whether this node has it.
func (b *Board) Cancel(ctx context.Context, source admin.Ref, id string) bool {
	for _, j := range b.of(source) {
		if j.snapshot().ID == id {
			j.cancel(errCancelled)
			j.await(ctx)
			return true
		}
	}
	return false
}

// Close ends every transfer.
func (b *Board) Close() {
	b.mu.Lock()
	b.stop(errStopping)
	b.mu.Unlock()
	b.workers.Wait()
}
