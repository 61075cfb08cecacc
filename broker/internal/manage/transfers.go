package manage

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/broker/internal/browse"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/broker/internal/transfer"
	"github.com/warrenmq/warren/internal/refusal"
	"github.com/warrenmq/warren/queue"
)

func askContents() shardRead[queue.ID, browse.Contents] {
	return newShardRead("contents", browse.ContentsOf)
}

func askReady() shardRead[browse.ListQuery, browse.List] {
	return newShardRead("ready", browse.ListMessages)
}

func askTransfers() question[admin.Ref, []admin.Transfer] {
	return question[admin.Ref, []admin.Transfer]{"transfers", func(m *Manager, _ context.Context, source admin.Ref) []admin.Transfer {
		return m.transfers.List(source)
	}}
}

type cancellation struct {
	Source admin.Ref `json:"source"`
	ID     string    `json:"id"`
}

func askToCancel() question[cancellation, bool] {
	return question[cancellation, bool]{"cancel-transfer", func(m *Manager, ctx context.Context, c cancellation) bool {
		ctx, cancel := context.WithTimeout(ctx, answerTimeout/2)
		defer cancel()
		return m.transfers.Cancel(ctx, c.Source, c.ID)
	}}
}

// StartTransfer implements admin.Operations.
func (m *Manager) StartTransfer(ctx context.Context, by admin.Actor, spec admin.TransferSpec, wait time.Duration) (admin.Transfer, error) {
	source, err := m.transferSource(by, spec.Queue)
	if err != nil {
		return admin.Transfer{}, err
	}
	if spec.Destination == source.Name {
		return admin.Transfer{}, refusal.Errorf(refusal.Invalid, "destination is the queue itself")
	} else if spec.Destination != "" {
		if _, err := m.findQueue(admin.Ref{VHost: source.VHost, Name: spec.Destination}); err != nil {
			return admin.Transfer{}, refusal.Errorf(refusal.NotFound, "destination queue '%s' does not exist, so nothing was moved", spec.Destination)
		}
	}
	leaders := m.newLeaders()
	contents, err := askContents().read(ctx, leaders, source, source.ID)
	if err != nil {
		return admin.Transfer{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	return m.transfers.Start(ctx, by.User, transfer.Plan{
		TransferSpec: spec, Source: source, Contents: contents,
		List: func(ctx context.Context, query browse.ListQuery) (browse.List, error) {
			return askReady().read(ctx, leaders, source, query)
		},
		Permit: func() error {
			if m.core.State().QueueByID(source.ID) == nil {
				return fmt.Errorf("%s was deleted", source)
			}
			_, err := m.transferSource(by, spec.Queue)
			return err
		},
	})
}

// transferSource asks for what a client would need: to consume, and to publish to a queue by its name.
func (m *Manager) transferSource(by admin.Actor, ref admin.Ref) (*topology.Queue, error) {
	session, err := m.queueSession(by, ref)
	if err != nil {
		return nil, err
	}
	source, err := session.Queue(ref.Name, core.Read)
	if err != nil {
		return nil, err
	} else if source.Type == topology.Stream {
		return nil, errStreamKeeps(source)
	}
	return source, cmp.Or(session.CheckExchange("", core.Write), m.checkAlarms())
}

// checkAlarms refuses work that would write messages while publishers are blocked.
func (m *Manager) checkAlarms() error {
	if alarms := m.alarms.Alarms(); len(alarms) > 0 {
		return fmt.Errorf("%w: publishers are blocked, because node %s is low on %s", admin.ErrUnavailable, alarms[0].Node, alarms[0].Resource)
	}
	return nil
}

// Transfers implements admin.Operations.
func (m *Manager) Transfers(ctx context.Context, by admin.Actor, ref admin.Ref) (all []admin.Transfer, err error) {
	if _, err := m.readableQueue(by, ref); err != nil {
		return nil, err
	}
	for _, some := range askTransfers().askAll(ctx, m, m.survey(ctx), ref) {
		all = append(all, some...)
	}
	slices.SortStableFunc(all, func(a, b admin.Transfer) int {
		return cmp.Or(cmp.Compare(b.StartedAt, a.StartedAt), cmp.Compare(a.Node, b.Node))
	})
	return all, nil
}

// CancelTransfer implements admin.Operations.
func (m *Manager) CancelTransfer(ctx context.Context, by admin.Actor, ref admin.Ref, id string) error {
	if _, err := m.readableQueue(by, ref); err != nil {
		return err
	}
	for _, found := range askToCancel().askAll(ctx, m, m.survey(ctx), cancellation{ref, id}) {
		if found {
			return nil
		}
	}
	return admin.ErrNotFound
}
