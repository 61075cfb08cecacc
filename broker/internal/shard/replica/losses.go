package replica

import (
	"context"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/wake"
	"github.com/warrenmq/warren/queue"
	"github.com/warrenmq/warren/queue/wire"
)

// losses is the machine's DamageStatus, for those who must not wait for the machine.
type losses struct {
	replica *Replica
	status  atomic.Pointer[queue.DamageStatus] // Never nil.
	changed wake.Broadcast
	logged  atomic.Uint64 // The last verdict that was put into the inbox.
}

// observe is called with the machine's lock held, after whatever may have changed its status.
func (l *losses) observe(machine *queue.Machine) (changed bool) {
	r, old, now := l.replica, l.status.Load(), machine.DamageStatus()
	if now.Same(old) {
		return false
	}
	l.status.Store(new(now))
	l.changed.Raise()
	known := map[wire.ID]queue.Loss{}
	for _, loss := range old.Unacknowledged {
		known[loss.Queue] = loss
	}
	for _, loss := range now.Unacknowledged {
		log, before := r.set.options.Log.With("shard", r.id, "vhost", loss.VHost, "queue", loss.Name), known[loss.Queue]
		if loss.Messages > before.Messages {
			log.Error("Messages were lost to damage. `warren ctl check_damage` fails until this is acknowledged",
				"count", loss.Messages-before.Messages, "lost_at", time.UnixMilli(loss.At).UTC())
		}
		if loss.Keys && !before.Keys {
			log.Error("Deduplication keys were lost to damage, so the queue may let duplicates in until its window has passed")
		}
	}
	return true
}

// appendVerdict adds the item for a verdict that the log lacks, if there is one.
func (l *losses) appendVerdict(b []byte) []byte {
	if status := l.status.Load(); status.Unlogged {
		l.logged.Store(status.Verdict)
		return wire.AppendVerdict(b, status.Verdict)
	}
	return b
}

// logVerdict has a leader propose that item: once, unless again is set.
func (l *losses) logVerdict(again bool) {
	if status := l.status.Load(); status.Unlogged && (again || l.logged.Load() != status.Verdict) {
		l.replica.inbox.add(0, l.appendVerdict)
	}
}

// DamageReport is what damage has done to a replica.
type DamageReport struct {
	// Losses are the shard's, until an operator acknowledges them.
	Losses []queue.Loss
	// Unrepaired counts the places that are yet to be repaired or given up.
	Unrepaired int
	// Stalled says why the replica has long been unable to apply its log, if it has.
	Stalled string
	// ScrubAge is the time since a scrub last got through all of its messages.
	ScrubAge time.Duration
}

// Damage never waits.
func (r *Replica) Damage() DamageReport {
	report := DamageReport{Losses: r.losses.status.Load().Unacknowledged, ScrubAge: r.scrub.age()}
	r.repairer.mu.Lock()
	report.Unrepaired = len(r.repairer.unrepaired)
	r.repairer.mu.Unlock()
	if reason := r.stall.reason.Load(); reason != nil {
		report.Stalled = *reason
	}
	return report
}

// AcknowledgeLosses has a leader clear the shard's losses.
func (r *Replica) AcknowledgeLosses(ctx context.Context) error {
	for asked := false; ; asked = true {
		changed := r.losses.changed.Next()
		if len(r.losses.status.Load().Unacknowledged) == 0 {
			return nil
		} else if !asked && !r.inbox.add(0, wire.AppendAcknowledgeLosses) {
			return fmt.Errorf("this node does not lead %s", r.id)
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
