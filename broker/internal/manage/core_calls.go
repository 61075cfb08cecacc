package manage

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/broker/internal/alarm"
	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/cluster"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/refusal"
	"github.com/warrenmq/warren/queue/wire"
)

// sessionOf applies the actor's permissions to what is done in a virtual host.
func sessionOf(c *core.Core, by admin.Actor, vhost string) (*core.Session, error) {
	if by.Local {
		return c.System(vhost), nil
	}
	return c.RequestSession(auth.StoredUser(c.State(), by.User), vhost)
}

func findQueue(c *core.Core, ref admin.Ref) (*topology.Queue, error) {
	if v := c.State().VHost(ref.VHost); v != nil && v.Queue(ref.Name) != nil {
		return v.Queue(ref.Name), nil
	}
	return nil, admin.ErrNotFound
}

func findExchange(c *core.Core, ref admin.Ref) (*topology.Exchange, error) {
	if v := c.State().VHost(ref.VHost); v != nil && v.Exchange(ref.Name) != nil {
		return v.Exchange(ref.Name), nil
	}
	return nil, admin.ErrNotFound
}

// queueSession returns the actor's session for a queue that exists.
func queueSession(c *core.Core, by admin.Actor, ref admin.Ref) (*core.Session, error) {
	if _, err := findQueue(c, ref); err != nil {
		return nil, err
	}
	return sessionOf(c, by, ref.VHost)
}

func readableQueue(c *core.Core, by admin.Actor, ref admin.Ref) (*topology.Queue, error) {
	session, err := queueSession(c, by, ref)
	if err != nil {
		return nil, err
	}
	return session.Queue(ref.Name, core.Read)
}

// put commits commands, and reports whether the last one created something.
func put(ctx context.Context, c *core.Core, commands ...topology.Command) (bool, error) {
	result, err := c.Commit(ctx, commands...)
	return result.Created, failure(err)
}

func commit(ctx context.Context, c *core.Core, commands ...topology.Command) error {
	_, err := put(ctx, c, commands...)
	return err
}

// callQueue sends one command to a queue's shard, and waits for the reply.
func callQueue(ctx context.Context, c *core.Core, q *topology.Queue, build func(*wire.Batch, wire.RequestID)) (wire.Reply, error) {
	reply, err := c.Link(q).Call(ctx, core.Ref(q), build)
	if err != nil {
		err = fmt.Errorf("%w: %s: %w", admin.ErrUnavailable, q, err)
	}
	return reply, err
}

func callStream(ctx context.Context, c *core.Core, q *topology.Queue, build func(*wire.Batch, wire.RequestID)) (wire.Reply, error) {
	if q.Type != topology.Stream {
		return wire.Reply{}, refusal.Errorf(refusal.Invalid, "%s is not a stream", q)
	}
	reply, err := callQueue(ctx, c, q, build)
	switch {
	case err != nil:
		return reply, err
	case reply.Status == wire.InUse:
		return reply, refusal.Errorf(refusal.Invalid, "the group still has consumers")
	case reply.Status == wire.PastTheEnd:
		return reply, refusal.Errorf(refusal.Invalid, "the offset is past the end of %s, whose next is %d, so the group would skip messages yet to come", q, reply.Count)
	case reply.Status != wire.OK:
		return reply, admin.ErrNotFound
	}
	return reply, nil
}

// checkAlarms refuses work that would write messages while publishers are blocked.
func checkAlarms(monitor *alarm.Monitor) error {
	if alarms := monitor.Alarms(); len(alarms) > 0 {
		return fmt.Errorf("%w: publishers are blocked, because node %s is low on %s", admin.ErrUnavailable, alarms[0].Node, alarms[0].Resource)
	}
	return nil
}

// failure marks as admin.ErrUnavailable the errors after which a caller may try again.
func failure(err error) error {
	if errors.Is(err, cluster.ErrUnavailable) {
		return fmt.Errorf("%w: %w", admin.ErrUnavailable, err)
	}
	return err
}

// vhostsIn returns the virtual hosts of a scope that exist.
func vhostsIn(state *topology.State, scope admin.Scope) (vhosts []*topology.VHost) {
	if scope.All {
		return slices.Collect(state.VHosts())
	}
	for _, name := range scope.VHosts {
		if v := state.VHost(name); v != nil {
			vhosts = append(vhosts, v)
		}
	}
	return vhosts
}

// orEmpty keeps a list from showing as null.
func orEmpty[T any](list []T) []T {
	if list == nil {
		return []T{}
	}
	return list
}
