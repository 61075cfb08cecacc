package cluster

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/raftstore"
)

// An entry of the topology's log, all numbers varints:
//
//	version | node | incarnation | sequence | floor | topology commands
//
// A snapshot:
//
//	version | count | count × proposer | topology.State
//	proposer: node | incarnation | floor | count | count × (sequence | length | result)
const machineVersion = 1

// proposal is a batch of commands, numbered so that it can be sent again when
// its outcome is unknown.
type proposal struct {
	// node is 0 for commands that are safe to apply twice.
	node        topology.NodeID
	incarnation uint64
	sequence    uint64
	// floor is the lowest sequence that its node still waits for.
	floor    uint64
	commands []byte
}

func (p proposal) encode() []byte {
	return append(codec.AppendUints(nil, machineVersion, uint64(p.node), p.incarnation, p.sequence, p.floor), p.commands...)
}

func decodeProposal(data []byte) (proposal, []topology.Command, error) {
	r := codec.NewReader(data)
	r.Version("an entry of the topology's log", machineVersion)
	p := proposal{topology.NodeID(r.Uint()), r.Uint(), r.Uint(), r.Uint(), r.Rest()}
	if r.Err() != nil {
		return p, nil, r.Err()
	}
	commands, err := topology.Decode(p.commands)
	return p, commands, err
}

// proposer remembers the results that one node may still ask for.
type proposer struct {
	incarnation, floor uint64
	results            map[uint64][]byte
}

// applied is the outcome of a proposal.
type applied struct {
	index uint64
	// result is an encoded topology.Result, or nil if the proposal was dropped
	// because its node had given up on it.
	result []byte
}

// machine is the topology group's state machine.
type machine struct {
	// state is what the log alone comes to.
	state atomic.Pointer[topology.State]
	view  view
	// onLayout hears of each change to the nodes, the shards or the feature level.
	// It must not block.
	onLayout func()
	// onRecall hears the size of each batch that has to wait for delegations to end. It must not block.
	onRecall func(bytes int)

	mu        sync.Mutex
	proposers map[topology.NodeID]*proposer
}

func newMachine(onLayout func()) *machine {
	m := &machine{onLayout: onLayout, onRecall: func(int) {}, proposers: map[topology.NodeID]*proposer{}}
	m.state.Store(topology.New())
	m.view.state.Store(m.state.Load())
	return m
}

// Apply implements raftstore.Machine.
func (m *machine) Apply(entries []raftstore.Entry) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	state := m.state.Load()
	for i := range entries {
		p, commands, err := decodeProposal(entries[i].Data)
		if err != nil {
			return fmt.Errorf("entry %d of the topology's log: %w", entries[i].Index, err)
		}
		result := m.once(p, func() []byte {
			var result topology.Result
			if state, result = state.RecallFor(commands); result.Err == nil {
				state, result = state.Apply(commands...)
			} else {
				m.onRecall(len(p.commands))
			}
			return result.Encode()
		})
		entries[i].Result = applied{index: entries[i].Index, result: result}
	}
	m.publish(state)
	return nil
}

// once runs apply unless p has been seen before, and returns p's result.
func (m *machine) once(p proposal, apply func() []byte) []byte {
	if p.node == 0 {
		return apply()
	}
	from := m.proposers[p.node]
	if from == nil || from.incarnation < p.incarnation {
		from = &proposer{incarnation: p.incarnation, results: map[uint64][]byte{}}
		m.proposers[p.node] = from
	}
	if p.incarnation < from.incarnation || p.sequence < from.floor {
		return nil
	}
	if p.floor > from.floor {
		from.floor = p.floor
		maps.DeleteFunc(from.results, func(sequence uint64, _ []byte) bool { return sequence < p.floor })
	}
	if _, seen := from.results[p.sequence]; !seen {
		from.results[p.sequence] = apply()
	}
	return from.results[p.sequence]
}

func (m *machine) publish(state *topology.State) {
	old := m.state.Swap(state)
	if old == state {
		return
	}
	m.view.follow(old, state)
	if !state.Layout.SameMembers(old.Layout) || state.FeatureLevel() != old.FeatureLevel() {
		m.onLayout()
	}
}

// lastIncarnation returns the highest incarnation that a node has proposed in.
func (m *machine) lastIncarnation(node topology.NodeID) uint64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	if from := m.proposers[node]; from != nil {
		return from.incarnation
	}
	return 0
}

// Snapshot implements raftstore.Machine.
func (m *machine) Snapshot() (raftstore.Snapshot, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	b := codec.AppendUints(nil, machineVersion, uint64(len(m.proposers)))
	for _, node := range slices.Sorted(maps.Keys(m.proposers)) {
		from := m.proposers[node]
		b = codec.AppendUints(b, uint64(node), from.incarnation, from.floor, uint64(len(from.results)))
		for _, sequence := range slices.Sorted(maps.Keys(from.results)) {
			b = codec.AppendBytes(codec.AppendUint(b, sequence), from.results[sequence])
		}
	}
	return snapshot{head: b, state: m.state.Load()}, nil
}

// Restore implements raftstore.Machine.
func (m *machine) Restore(from io.Reader) error {
	data, err := io.ReadAll(from)
	if err != nil {
		return err
	}
	r := codec.NewReader(data)
	r.Version("the topology's snapshot", machineVersion)
	proposers := map[topology.NodeID]*proposer{}
	for range r.Count() {
		node := topology.NodeID(r.Uint())
		proposers[node] = &proposer{incarnation: r.Uint(), floor: r.Uint(), results: map[uint64][]byte{}}
		for range r.Count() {
			sequence := r.Uint()
			proposers[node].results[sequence] = slices.Clone(r.Bytes())
		}
	}
	if r.Err() != nil {
		return r.Err()
	}
	state, err := topology.Restore(r.Rest())
	if err != nil {
		return err
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.proposers = proposers
	m.publish(state)
	return nil
}

type snapshot struct {
	head  []byte
	state *topology.State
}

func (s snapshot) Save(w io.Writer) error {
	_, headErr := w.Write(s.head)
	_, stateErr := w.Write(s.state.Snapshot())
	return errors.Join(headErr, stateErr)
}

func (snapshot) Done(bool) {}
