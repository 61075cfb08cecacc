// Package peers puts the management plane's questions to the nodes of the cluster,
// this one included, and answers theirs.
//
// Invariant: no wait is unbounded. A node that does not answer in time is left out.
//
// A question to another node is
//
//	version (varint) | name (varint length, bytes) | JSON
//
// and its answer is JSON. Nodes of different releases exchange them, so neither a
// question's name nor its JSON may change.
package peers

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/warrenmq/warren/broker/internal/cluster"
	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/peer"
)

const questionVersion = 1

const (
	// SurveyTimeout bounds the first question of a request, which is cheap and
	// finds out who answers at all.
	SurveyTimeout = 1500 * time.Millisecond
	// AnswerTimeout bounds the questions after it.
	AnswerTimeout = 10 * time.Second
)

// Peers holds the questions that this node can ask and answer. All of them are
// defined before Serve, and from then on it is safe for concurrent use.
type Peers struct {
	cluster  *cluster.Cluster
	log      *slog.Logger
	handlers map[string]func(ctx context.Context, request []byte) ([]byte, error)
	presence Question[struct{}, map[shard.ID]presence]
}

// New returns Peers that know only the survey's question.
func New(c *cluster.Cluster, log *slog.Logger) *Peers {
	p := &Peers{cluster: c, log: log, handlers: map[string]func(context.Context, []byte) ([]byte, error){}}
	p.presence = NewQuestion(p, "presence", p.localPresence)
	return p
}

// Serve starts to answer the other nodes.
func (p *Peers) Serve() {
	if mesh := p.cluster.Mesh(); mesh != nil {
		mesh.HandleCall(peer.ServiceManage, p.handle)
	}
}

func (p *Peers) handle(ctx context.Context, _ string, request []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, AnswerTimeout)
	defer cancel()
	r := codec.NewReader(request)
	r.Version("a management question", questionVersion)
	name, body := r.Text(), r.Rest()
	if r.Err() != nil {
		return nil, r.Err()
	}
	if handler, known := p.handlers[name]; known {
		return handler(ctx, body)
	}
	return nil, fmt.Errorf("this node does not know the management question %q", name)
}

// Question is something that each node can answer about itself.
type Question[Q, A any] struct {
	peers  *Peers
	name   string
	answer func(context.Context, Q) A
}

// NewQuestion defines a question, and how this node answers it.
func NewQuestion[Q, A any](p *Peers, name string, answer func(context.Context, Q) A) Question[Q, A] {
	p.handlers[name] = func(ctx context.Context, encoded []byte) ([]byte, error) {
		var request Q
		if err := json.Unmarshal(encoded, &request); err != nil {
			return nil, err
		}
		return json.Marshal(answer(ctx, request))
	}
	return Question[Q, A]{p, name, answer}
}

// Ask puts to each node its own request. It returns, by node, the answers that come in time.
func (q Question[Q, A]) Ask(ctx context.Context, requests map[string]Q) map[string]A {
	ctx, cancel := context.WithTimeout(ctx, AnswerTimeout)
	defer cancel()
	var (
		mu      sync.Mutex
		answers = map[string]A{}
		calls   sync.WaitGroup
	)
	for node, request := range requests {
		calls.Go(func() {
			answer, err := q.askNode(ctx, node, request)
			if err != nil {
				q.peers.log.Debug("A node is left out of an API answer", "node", node, "question", q.name, "error", err)
				return
			}
			mu.Lock()
			defer mu.Unlock()
			answers[node] = answer
		})
	}
	calls.Wait()
	return answers
}

// AskSurveyed puts the same request to every node that a survey found.
func (q Question[Q, A]) AskSurveyed(ctx context.Context, s *Survey, request Q) map[string]A {
	requests := map[string]Q{}
	for node := range s.nodes {
		requests[node] = request
	}
	return q.Ask(ctx, requests)
}

// AskAll takes a survey of its own, and returns the answers in no particular order.
func (q Question[Q, A]) AskAll(ctx context.Context, request Q) []A {
	return slices.Collect(maps.Values(q.AskSurveyed(ctx, q.peers.Survey(ctx), request)))
}

func (q Question[Q, A]) askNode(ctx context.Context, node string, request Q) (answer A, err error) {
	if node == q.peers.cluster.Name() {
		// The local answer runs on its own goroutine, because it can hang with this node's disk.
		local := make(chan A, 1)
		go func() { local <- q.answer(ctx, request) }()
		select {
		case answer = <-local:
			return answer, nil
		case <-ctx.Done():
			return answer, ctx.Err()
		}
	}
	body, err := json.Marshal(request)
	if err != nil {
		return answer, err
	}
	header := codec.AppendBytes(codec.AppendUint(nil, questionVersion), q.name)
	encoded, err := q.peers.cluster.Mesh().Call(ctx, node, peer.Calls, peer.ServiceManage, header, body)
	if err == nil {
		err = json.Unmarshal(encoded, &answer)
	}
	return answer, err
}
