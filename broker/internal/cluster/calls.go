package cluster

import (
	"context"
	"errors"
	"fmt"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/peer"
)

// A request between nodes is
//
//	version (varint) | call (1 byte) | body
//
// and the bodies are, with numbers as varints:
//
//	call      request         answer
//	hello     hello as JSON   welcome as JSON
//	propose   a log entry     index | topology.Result
//	await     index           (empty, once that index is applied)
//	renew     (empty)         index from which the freshness grant holds
//	release   (empty)         (empty)
//	report    (empty)         nodeReport as JSON
//	mark      feature level   (empty, once the data directory bears it)
//	time      (empty)         the wall clock | bounds of the agreed time, if any; in Unix microseconds
//
// A node is asked to mark its data directory only with a level that it has announced, and for
// the time only if that is above the first.
const callVersion = 1

type call byte

const (
	callHello call = iota + 1
	callPropose
	callAwait
	callRenew
	callRelease
	callReport
	callMarkDirectory
	callTime
)

var errNoLeader = errors.New("the topology has no leader")

// call asks a node, which may be this one.
func (c *Cluster) call(ctx context.Context, to string, what call, body []byte) ([]byte, error) {
	if to == c.name {
		return c.answer(ctx, to, what, body)
	}
	if c.mesh == nil {
		return nil, peer.ErrUnreachable
	}
	class := peer.Calls
	if what == callRenew || what == callTime {
		class = peer.Control // Never behind a large import of definitions.
	}
	return c.mesh.Call(ctx, to, class, peer.ServiceCluster, []byte{callVersion, byte(what)}, body)
}

// callLeader asks the topology's leader, and gives up as soon as another node
// takes over: a frozen leader neither answers nor drops the connection.
func (c *Cluster) callLeader(ctx context.Context, what call, body []byte) ([]byte, error) {
	leadership := c.leadership.Load()
	if leadership.leader == "" {
		return nil, errNoLeader
	}
	if leadership.leader != c.name {
		var cancel context.CancelFunc
		ctx, cancel = context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(leadership.ctx, cancel)()
	}
	return c.call(ctx, leadership.leader, what, body)
}

func (c *Cluster) handleCall(ctx context.Context, from string, request []byte) ([]byte, error) {
	r := codec.NewReader(request)
	r.Version("a request from node "+from, callVersion)
	what := call(r.Byte())
	if r.Err() != nil {
		return nil, r.Err()
	}
	return c.answer(ctx, from, what, r.Rest())
}

func (c *Cluster) answer(ctx context.Context, from string, what call, body []byte) ([]byte, error) {
	if what == callHello {
		return c.answerHello(ctx, from, body)
	}
	group := c.group.Load()
	if group == nil {
		return nil, errors.New("the node is starting")
	}
	switch what {
	case callPropose:
		return c.answerProposal(ctx, from, body)
	case callAwait:
		index, err := readIndex(body)
		if err != nil {
			return nil, err
		}
		return nil, group.WaitApplied(ctx, index)
	case callRenew:
		return c.grantFreshness(ctx, from)
	case callRelease:
		c.grants.release(from)
		return nil, nil
	case callReport:
		return marshal(c.report()), nil
	case callTime:
		return c.tellTime(), nil
	case callMarkDirectory:
		return nil, c.markDirectory(body)
	}
	return nil, fmt.Errorf("unknown request %d: upgrade Warren on node %s", what, c.name)
}

func readIndex(body []byte) (uint64, error) {
	r := codec.NewReader(body)
	index := r.Uint()
	return index, r.Err()
}
