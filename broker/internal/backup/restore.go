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
	"github.com/warrenmq/warren/broker/internal/relay"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/refusal"
	"github.com/warrenmq/warren/queue/wire"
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
	// Permit is asked before each export batch, and ends the restore with its error.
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
	l := &loader{Target: t, window: relay.NewWindow(t.Core)}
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
	window            *relay.Window
	sent              []*relay.Offer // Their receipts have not been taken. The oldest is first.
	displaced, parked uint64
}

func (l *loader) load(ctx context.Context, r *backupfile.Reader) error {
	expiring := newExpiring(l.Core, l.Now())
	for {
		expiring.renewIfDue(l.Now())
		name, batch, err := r.Next()
		if errors.Is(err, io.EOF) {
			return l.takeReceipts(ctx, true)
		} else if err != nil {
			return err
		}
		// The definitions are JSON, which has replaced any byte of a name that is not UTF-8, as []rune does.
		state, target := l.Core.State(), wire.Target{Name: string([]rune(name.Name)), DelayQueue: name.DelayQueue}
		switch q := relay.FindTarget(state, state.VHost(string([]rune(name.VHost))), target); {
		case q == nil:
			err = fmt.Errorf("'%s' in vhost '%s' is gone", name.Name, name.VHost)
		case batch != nil:
			if err = cmp.Or(l.Permit(), l.takeReceipts(ctx, false)); err == nil {
				l.sent = append(l.sent, l.window.Import(q, batch))
			}
		case name.Paused && !q.Paused:
			_, err = l.Core.Commit(ctx, &topology.PauseQueue{ID: q.ID, Paused: true})
		}
		if err != nil {
			return err
		}
	}
}

// takeReceipts waits for all of them, or else for as many as make room in the window.
func (l *loader) takeReceipts(ctx context.Context, all bool) error {
	for ; len(l.sent) > 0 && (all || l.window.Full()); l.sent = l.sent[1:] {
		switch r := l.sent[0].Await(ctx); {
		case r.Err != nil:
			return r.Err
		case l.sent[0].Target.Type == topology.Stream:
			l.displaced += r.Count
		default:
			l.parked += r.Count
		}
	}
	return nil
}
