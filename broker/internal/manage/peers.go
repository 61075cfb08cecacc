package manage

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/peer"
)

// A question to another node is
//
//	version (varint) | name (varint length, bytes) | JSON
//
// and its answer is JSON.
const questionVersion = 1

const (
	// surveyTimeout bounds the first question of a request, which is cheap and
	// finds out who answers at all. answerTimeout bounds the ones after it.
	surveyTimeout = 1500 * time.Millisecond
	answerTimeout = 10 * time.Second
)

// question is something that each node can answer about itself.
type question[Q, A any] struct {
	name   string
	answer func(m *Manager, ctx context.Context, q Q) A
}

type answerer interface {
	answerEncoded(ctx context.Context, m *Manager, name string, request []byte) (answer []byte, known bool, err error)
}

func (q question[Q, A]) answerEncoded(ctx context.Context, m *Manager, name string, request []byte) ([]byte, bool, error) {
	if name != q.name {
		return nil, false, nil
	}
	var decoded Q
	if err := json.Unmarshal(request, &decoded); err != nil {
		return nil, true, err
	}
	answer, err := json.Marshal(q.answer(m, ctx, decoded))
	return answer, true, err
}

func (m *Manager) answerPeers() {
	mesh := m.cluster.Mesh()
	if mesh == nil {
		return
	}
	questions := []answerer{
		askPresence(), askNode(), askResourceLimits(), askTotals(), askQueueRows(), askQueueColumn(),
		askConnections(), askToClose(), askStreamClients(), askExchanges(),
		askPage(), askContents(), askReady(), askTransfers(), askToCancel(), askMarks(), askParcel(),
	}
	mesh.HandleCall(peer.ServiceManage, func(ctx context.Context, _ string, request []byte) ([]byte, error) {
		ctx, cancel := context.WithTimeout(ctx, answerTimeout)
		defer cancel()
		r := codec.NewReader(request)
		r.Version("a management question", questionVersion)
		name, body := r.Text(), r.Rest()
		if r.Err() != nil {
			return nil, r.Err()
		}
		for _, q := range questions {
			if answer, known, err := q.answerEncoded(ctx, m, name, body); known {
				return answer, err
			}
		}
		return nil, fmt.Errorf("this node does not know the management question %q", name)
	})
}

// ask returns the answers, by node, that come before the timeout.
func (q question[Q, A]) ask(ctx context.Context, m *Manager, timeout time.Duration, requests map[string]Q) map[string]A {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	var (
		mu      sync.Mutex
		answers = map[string]A{}
		calls   sync.WaitGroup
	)
	for node, request := range requests {
		calls.Go(func() {
			answer, err := q.askNode(ctx, m, node, request)
			if err != nil {
				m.settings.Logger.Debug("A node is left out of an API answer", "node", node, "question", q.name, "error", err)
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

func (q question[Q, A]) askNode(ctx context.Context, m *Manager, node string, request Q) (answer A, err error) {
	if node == m.NodeName() {
		// On its own goroutine, because it can hang with this node's disk.
		local := make(chan A, 1)
		go func() { local <- q.answer(m, ctx, request) }()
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
	encoded, err := m.cluster.Mesh().Call(ctx, node, peer.Calls, peer.ServiceManage, header, body)
	if err == nil {
		err = json.Unmarshal(encoded, &answer)
	}
	return answer, err
}

// askAll puts the same request to every node that the survey found.
func (q question[Q, A]) askAll(ctx context.Context, m *Manager, s *survey, request Q) map[string]A {
	requests := map[string]Q{}
	for node := range s.nodes {
		requests[node] = request
	}
	return q.ask(ctx, m, answerTimeout, requests)
}
