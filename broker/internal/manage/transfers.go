package manage

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/broker/internal/alarm"
	"github.com/warrenmq/warren/broker/internal/browse"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/manage/peers"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/broker/internal/transfer"
	"github.com/warrenmq/warren/internal/refusal"
	"github.com/warrenmq/warren/queue/wire"
)

// transferService implements admin.Transfers. A transfer runs on the node that was asked to start it.
type transferService struct {
	core   *core.Core
	alarms *alarm.Monitor
	board  *transfer.Board

	contents peers.ShardRead[wire.ID, browse.Contents]
	ready    peers.ShardRead[browse.ListQuery, browse.List]
	list     peers.Question[admin.Ref, []admin.Transfer]
	cancel   peers.Question[cancellation, bool]
}

func newTransferService(c *core.Core, p *peers.Peers, alarms *alarm.Monitor, board *transfer.Board) *transferService {
	return &transferService{
		core: c, alarms: alarms, board: board,
		contents: peers.NewShardRead(p, "contents", browse.ContentsOf),
		ready:    peers.NewShardRead(p, "ready", browse.ListMessages),
		list:     peers.NewQuestion(p, "transfers", func(_ context.Context, source admin.Ref) []admin.Transfer { return board.List(source) }),
		cancel: peers.NewQuestion(p, "cancel-transfer", func(ctx context.Context, c cancellation) bool {
			ctx, cancel := context.WithTimeout(ctx, peers.AnswerTimeout/2)
			defer cancel()
			return board.Cancel(ctx, c.Source, c.ID)
		}),
	}
}

type cancellation struct {
	Source admin.Ref `json:"source"`
	ID     string    `json:"id"`
}

func (svc *transferService) StartTransfer(ctx context.Context, by admin.Actor, spec admin.TransferSpec, wait time.Duration) (admin.Transfer, error) {
	source, err := svc.transferSource(by, spec.Queue)
	if err != nil {
		return admin.Transfer{}, err
	}
	if spec.Destination == source.Name {
		return admin.Transfer{}, refusal.Errorf(refusal.Invalid, "destination is the queue itself")
	} else if spec.Destination != "" {
		if _, err := findQueue(svc.core, admin.Ref{VHost: source.VHost, Name: spec.Destination}); err != nil {
			return admin.Transfer{}, refusal.Errorf(refusal.NotFound, "destination queue '%s' does not exist, so nothing was moved", spec.Destination)
		}
	}
	leaders := peers.Leaders{}
	contents, err := svc.contents.Read(ctx, leaders, source, source.ID)
	if err != nil {
		return admin.Transfer{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, wait)
	defer cancel()
	return svc.board.Start(ctx, by.User, transfer.Plan{
		TransferSpec: spec, Source: source, Contents: contents,
		List: func(ctx context.Context, query browse.ListQuery) (browse.List, error) {
			return svc.ready.Read(ctx, leaders, source, query)
		},
		Permit: func() error {
			if svc.core.State().QueueByID(source.ID) == nil {
				return fmt.Errorf("%s was deleted", source)
			}
			_, err := svc.transferSource(by, spec.Queue)
			return err
		},
	})
}

// transferSource asks for what a client would need: to consume, and to publish to a queue by its name.
func (svc *transferService) transferSource(by admin.Actor, ref admin.Ref) (*topology.Queue, error) {
	session, err := queueSession(svc.core, by, ref)
	if err != nil {
		return nil, err
	}
	source, err := session.Queue(ref.Name, core.Read)
	if err != nil {
		return nil, err
	} else if source.Type == topology.Stream {
		return nil, errStreamKeeps(source)
	}
	return source, cmp.Or(session.CheckExchange("", core.Write), checkAlarms(svc.alarms))
}

func (svc *transferService) Transfers(ctx context.Context, by admin.Actor, ref admin.Ref) ([]admin.Transfer, error) {
	if _, err := readableQueue(svc.core, by, ref); err != nil {
		return nil, err
	}
	all := slices.Concat(svc.list.AskAll(ctx, ref)...)
	slices.SortStableFunc(all, func(a, b admin.Transfer) int {
		return cmp.Or(cmp.Compare(b.StartedAt, a.StartedAt), cmp.Compare(a.Node, b.Node))
	})
	return all, nil
}

func (svc *transferService) CancelTransfer(ctx context.Context, by admin.Actor, ref admin.Ref, id string) error {
	if _, err := readableQueue(svc.core, by, ref); err != nil {
		return err
	}
	if slices.Contains(svc.cancel.AskAll(ctx, cancellation{ref, id}), true) {
		return nil
	}
	return admin.ErrNotFound
}
