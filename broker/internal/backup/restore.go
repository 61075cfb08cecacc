package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/broker/backupfile"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/definitions"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/refusal"
	"github.com/warrenmq/warren/queue"
)

// A restore has at most this many parcels, and about this many bytes, unconfirmed.
const (
	windowParcels = 1024
	windowBytes   = 4 << 20
)

// CheckEmpty refuses a cluster that has a queue, or an exchange of its own. Users,
// virtual hosts and policies do not count: somebody has to be able to log in.
func CheckEmpty(state *topology.State) error {
	refuse := func(what fmt.Stringer) error {
		return refusal.Errorf(refusal.Invalid, "a backup is restored only into an empty broker, and this one has %s", what)
	}
	for v := range state.VHosts() {
		for q := range v.Queues() {
			return refuse(q)
		}
		for x := range v.Exchanges() {
			if x.Name != "" && !topology.Reserved(x.Name) {
				return refuse(x)
			}
		}
	}
	return nil
}

// Target is a cluster to fill.
type Target struct {
	Core    *core.Core
	Options definitions.Options
	// Permit is asked before each parcel, and ends the restore with its error.
	Permit func() error
	Now    func() time.Time
}

// Restore loads a file that has been verified.
func (t Target) Restore(ctx context.Context, file io.Reader) (report admin.RestoreReport, err error) {
	r, err := backupfile.NewReader(file)
	if err != nil {
		return report, err
	}
	state := t.Core.State()
	if err := cmp.Or(CheckEmpty(state), t.Permit()); err != nil {
		return report, err
	}
	t.Options.Restoring = true
	plan, err := definitions.Prepare(r.Definitions, state, t.Options)
	if err == nil {
		err = plan.CheckOwnPolicies(state)
	}
	if err != nil {
		return report, refusal.Errorf(refusal.Invalid, "the backup's definitions: %s", err)
	}
	plan.DropDefaultUser(state)
	if _, err := t.Core.Commit(ctx, plan.Commands...); err != nil {
		return report, err
	}
	l := &loader{Target: t, answers: make(chan answer, windowParcels), expiring: newExpiring(t.Core, t.Now())}
	if err := l.load(ctx, r); err != nil {
		return report, fmt.Errorf("%w: the restore stopped part of the way, so start again with empty data directories: %w", admin.ErrUnavailable, err)
	}
	if l.displaced > 0 {
		plan.Warnings = append(plan.Warnings, fmt.Sprintf("%d messages of streams have later offsets than before, because others were published during the restore", l.displaced))
	}
	if l.parked > 0 {
		plan.Warnings = append(plan.Warnings, fmt.Sprintf("%d messages are parked, because their queues' length limits leave no room for them; redrive them once there is", l.parked))
	}
	return admin.RestoreReport{MigrationReport: ReportOf(plan), Messages: r.Messages, TakenAt: r.Taken.UnixMilli()}, nil
}

// ReportOf says what the definitions of a restore or a migration came to.
func ReportOf(plan *definitions.Plan) admin.MigrationReport {
	return admin.MigrationReport{
		ImportReport: admin.ImportReport{Warnings: append([]string{}, plan.Warnings...), Counts: plan.Counts},
		Notes:        append([]string{}, plan.Notes...),
	}
}

type loader struct {
	Target
	answers           chan answer
	parcels, bytes    int // Unanswered.
	displaced, parked uint64
	expiring          *expiring
}

type answer struct {
	bytes             int
	displaced, parked uint64
	err               error
}

func (l *loader) load(ctx context.Context, r *backupfile.Reader) error {
	for {
		l.expiring.renewIfDue(l.Now())
		name, parcel, err := r.Next()
		if errors.Is(err, io.EOF) {
			return l.await(ctx, 0)
		} else if err != nil {
			return err
		}
		switch q := find(l.Core.State(), name); {
		case q == nil:
			err = fmt.Errorf("'%s' in vhost '%s' is gone", name.Name, name.VHost)
		case parcel != nil:
			err = l.send(ctx, q, parcel)
		case name.Paused && !q.Paused:
			_, err = l.Core.Commit(ctx, &topology.PauseQueue{ID: q.ID, Paused: true})
		}
		if err != nil {
			return err
		}
	}
}

func find(state *topology.State, name backupfile.Queue) *topology.Queue {
	// JSON has replaced any byte of a name that is not UTF-8, as this does.
	v, text := state.VHost(string([]rune(name.VHost))), string([]rune(name.Name))
	switch {
	case v == nil:
		return nil
	case !name.DelayQueue:
		return v.Queue(text)
	case v.Exchange(text) == nil:
		return nil
	}
	return state.QueueByID(v.Exchange(text).DelayQueue)
}

func (l *loader) send(ctx context.Context, q *topology.Queue, parcel []byte) error {
	if err := cmp.Or(l.Permit(), l.await(ctx, windowParcels-1)); err != nil {
		return err
	}
	size := len(parcel)
	l.parcels, l.bytes = l.parcels+1, l.bytes+size
	l.Core.Link(q).Request(core.Ref(q), func(b *queue.Batch, r queue.RequestID) { b.Import(r, q.ID, parcel) }, func(reply queue.Reply, err error) {
		if err := ImportError(q, reply, err); q.Type == topology.Stream {
			l.answers <- answer{bytes: size, displaced: reply.Count, err: err}
		} else {
			l.answers <- answer{bytes: size, parked: reply.Count, err: err}
		}
	})
	return nil
}

// await returns once no more than so many parcels are unanswered, and the window has room.
func (l *loader) await(ctx context.Context, parcels int) error {
	for l.parcels > parcels || l.bytes > windowBytes {
		select {
		case a := <-l.answers:
			if a.err != nil {
				return a.err
			}
			l.parcels, l.bytes = l.parcels-1, l.bytes-a.bytes
			l.displaced, l.parked = l.displaced+a.displaced, l.parked+a.parked
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// ImportError puts the outcome of Batch.Import into words, or returns nil.
func ImportError(q *topology.Queue, reply queue.Reply, err error) error {
	switch {
	case err != nil:
		return fmt.Errorf("%w: %s: %w", admin.ErrUnavailable, q, err)
	case reply.Status == queue.Unsupported:
		return refusal.Errorf(refusal.Invalid, "%s is of type %s, and the messages are for another type", q, q.Type)
	case reply.Status == queue.TooMany:
		return refusal.Errorf(refusal.Invalid, "%s remembers too many publishers or readers to take more", q)
	case reply.Status == queue.InUse:
		return refusal.Errorf(refusal.Invalid, "another run is copying to %s", q)
	case reply.Status != queue.OK:
		return topology.NoQueue(q.VHost, q.Name)
	}
	return nil
}
