package topology_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/exchange"
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/queue/wire"
)

// delegating is a log, the view of node 1 with its delegation, and the view of a node that it tells.
type delegating struct {
	t                *testing.T
	log, owner, peer *topology.State
}

func newDelegating(t *testing.T) *delegating {
	s := mustApply(t, oneNode(t), &topology.RaiseLevel{Level: feature.Safekeeping},
		&topology.ChangeLayout{Change: topology.LayoutChange{Event: topology.NodeStarted, Node: 1, Name: "n", Incarnation: 1}})
	return &delegating{t, s, s, s}
}

func (d *delegating) commit(commands ...topology.Command) (result topology.Result) {
	commands, err := topology.Decode(topology.Encode(commands...))
	if d.log, result = d.log.RecallFor(commands); result.Err == nil {
		d.log, result = d.log.Apply(commands...)
	}
	restored := d.log
	if err == nil && d.log.Version%8 == 0 {
		restored, err = topology.Restore(d.log.Snapshot())
	}
	if err != nil {
		d.t.Fatal(err)
	}
	d.owner, d.peer = d.owner.Rebase(d.log), d.peer.Rebase(restored)
	return result
}

func (d *delegating) renew() {
	d.commit(d.owner.Return(1), &topology.Delegate{Start: d.log.Layout.Starts()[0]})
}

// propose tries no command on a view before the log, so each is like one that raced with the delegation's changes.
func (d *delegating) propose(commands ...topology.Command) (result topology.Result, delegated bool) {
	if given := d.owner.Delegation(1); given != nil {
		if claim := d.owner.Claim(given, commands); claim != nil {
			d.commit(claim)
			given = d.owner.Delegation(1)
		}
		if change := d.owner.Delegate(given, commands); change != nil {
			if d.owner, result = d.owner.ApplyDelegated(change); result.Err == nil {
				received, err := topology.DecodeDelegated(topology.AppendDelegated(nil, change))
				if err != nil {
					d.t.Fatal(err)
				}
				d.peer, _ = d.peer.ApplyDelegated(received...)
			}
			return result, true
		} else if d.owner.Touches(given, commands) {
			d.renew()
		}
	}
	if result = d.commit(commands...); result.AwaitsRecall() && d.log.Recalling() {
		d.commit(d.owner.Return(1))
		result = d.commit(commands...)
	}
	return result, false
}

// picture describes what clients can see, which leaves out ids.
func picture(s *topology.State) string {
	lines := []string{fmt.Sprint(s.Layout.Nodes()[0].ClassicQueues)}
	for v := range s.VHosts() {
		for q := range v.Queues() {
			lines = append(lines, fmt.Sprint(q, q.Owner, q.Shard, q.Home, q.ConfigVersion, q.Policy, q.OperatorPolicy, q.Config().MaxLength, q.Config().VHostBorn, q.Paused, s.Deleted(q.ID)))
		}
		for x := range v.Exchanges() {
			lines = append(lines, x.String())
		}
		for b := range v.Bindings() {
			lines = append(lines, fmt.Sprint(v.Name, *b))
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "\n")
}

func temporary(vhost string, number int, connection uint64) *topology.DeclareQueue {
	return &topology.DeclareQueue{
		VHost: vhost, Name: fmt.Sprint("amq.gen-", number), ServerNamed: true, Origin: 1, Owner: topology.Owner{Node: 1, Boot: 1, Connection: connection},
	}
}

// commandOnTemporary makes the same choices for the same seed, whatever ids the state has given out.
func commandOnTemporary(t *testing.T, step int, s *topology.State) topology.Command {
	random := rand.New(rand.NewPCG(uint64(step), 7))
	vhost, name := []string{"/", "/", "v"}[random.IntN(3)], fmt.Sprint("amq.gen-", step-1-random.IntN(8))
	named := random.IntN(2) == 0
	if named {
		name = []string{"a", "b", "e", "f"}[random.IntN(4)]
	}
	binding := topology.Binding{Source: []string{"a", "b", "amq.topic"}[random.IntN(3)], Key: "1", Destination: exchange.Destination{Name: name}}
	var id wire.ID
	if v := s.VHost(vhost); v != nil && v.Queue(name) != nil {
		id = v.Queue(name).ID
	}
	switch n := random.IntN(40); {
	case n < 10:
		declare := temporary(vhost, step, uint64(1+random.IntN(2)))
		if named {
			declare.Name, declare.ServerNamed = name, false
		}
		return declare
	case n < 19:
		return &topology.Bind{VHost: vhost, Binding: binding}
	case n < 21:
		return &topology.Unbind{VHost: vhost, Binding: binding}
	case n < 24:
		return &topology.DeleteQueue{ID: id}
	case n == 24:
		return &topology.PauseQueue{ID: id, Paused: true}
	case n == 25:
		return &topology.DeclareQueue{VHost: vhost, Name: name, Origin: 1}
	case n == 26:
		return &topology.DeleteExchange{VHost: vhost, Name: binding.Source, IfUnused: true}
	}
	if step%10 == 0 { // Otherwise a limit would keep most declares in the log.
		return &topology.SetVHostLimit{VHost: vhost, Name: topology.MaxQueues, Value: -1}
	}
	command := randomCommand(t, random, s)
	switch c := command.(type) {
	case *topology.DeleteQueue, *topology.PauseQueue:
		return &topology.Seed{}
	case *topology.ChangeLayout:
		c.Change.Incarnation = uint64(step)
	}
	return command
}

func TestDelegationGivesTheSameResultsAndStateAsTheLogAlone(t *testing.T) {
	d := newDelegating(t)
	alone, spared := d.log, 0
	for step := 1; step <= 900; step++ {
		if d.owner.Delegation(1) == nil || step%50 == 0 {
			d.renew()
		}
		command := commandOnTemporary(t, step, d.owner)
		got, delegated := d.propose(command)
		var want topology.Result
		if alone, want = alone.Apply(commandOnTemporary(t, step, alone)); fmt.Sprint(got) != fmt.Sprint(want) {
			t.Fatalf("step %d: %#v gave %v, want %v", step, command, got, want)
		}
		if delegated {
			spared++
		}
		if step%4 != 0 {
			continue
		}
		expected := picture(alone)
		for _, view := range []*topology.State{d.owner, d.peer} {
			if checkReferences(t, view); picture(view) != expected {
				t.Fatalf("step %d: a node has\n%s\nwant\n%s", step, picture(view), expected)
			}
		}
	}
	if spared < 100 {
		t.Fatalf("only %d changes did without the log", spared)
	}
}

func TestQueueOfADelegationIsDeletedOnlyOnceItHasExistedOrCannot(t *testing.T) {
	d := newDelegating(t)
	d.renew()
	first := d.log.Delegation(1).First
	d.propose(temporary("/", 1, 1))
	d.propose(&topology.DeleteQueue{ID: first})
	if !d.peer.Deleted(first) || d.peer.Deleted(first+1) || d.log.Deleted(first) {
		t.Fatal("a State is wrong about what has been deleted")
	}
	if d.renew(); !d.log.Deleted(first+1) || d.log.Delegation(1).First <= first+1 {
		t.Fatal("an id of a delegation that has ended can be used again")
	}
}

func TestNameIsClaimedOnceAndAnyOtherUseOfItRecallsTheDelegation(t *testing.T) {
	d := newDelegating(t)
	d.commit(&topology.ChangeLayout{Change: topology.LayoutChange{Event: topology.NodeAdded, Name: "m"}},
		&topology.ChangeLayout{Change: topology.LayoutChange{Event: topology.NodeStarted, Node: 2, Name: "m", Incarnation: 1}},
		&topology.Delegate{Start: topology.Start{Node: 2, Incarnation: 1}})
	d.renew()
	declare := func(node topology.NodeID, name string) []topology.Command {
		return []topology.Command{&topology.DeclareQueue{VHost: "/", Name: name, Origin: node, Owner: topology.Owner{Node: node, Boot: 1, Connection: 1}}}
	}
	claim := func(node topology.NodeID, name string) topology.Command {
		return d.log.Claim(d.log.Delegation(node), declare(node, name))
	}
	first, second, late := claim(1, "lock"), claim(2, "lock"), claim(1, "taken")
	d.commit(declare(2, "taken")...)
	d.commit(first, second, late)
	s, err := topology.Restore(d.log.Snapshot())
	if err != nil {
		t.Fatal(err)
	}
	if s.Delegate(s.Delegation(1), declare(1, "lock")) == nil || s.Delegate(s.Delegation(2), declare(2, "lock")) != nil {
		t.Error("the name does not belong to the first node alone")
	}
	if s.Touches(s.Delegation(1), declare(1, "taken")) {
		t.Error("the name of a committed queue was claimed")
	}
	bind := &topology.Bind{VHost: "/", Binding: topology.Binding{Source: "amq.direct", Destination: exchange.Destination{Name: "lock"}}}
	for _, use := range []topology.Command{declare(2, "lock")[0], bind, (*topology.Unbind)(bind)} {
		if next, result := s.RecallFor([]topology.Command{use}); !result.AwaitsRecall() || !next.Delegation(1).Recalled || next.Delegation(2).Recalled {
			t.Errorf("%T did not recall just the delegation that has the name", use)
		}
	}
}

func TestNamedQueuesThatLastGoBackToTheLog(t *testing.T) {
	d := newDelegating(t)
	d.renew()
	for i := range 40 {
		declare := temporary("/", i, 1)
		declare.Name, declare.ServerNamed = fmt.Sprint("events-", i), false
		d.propose(declare)
	}
	if uncommitted := d.owner.Delegation(1).Declared; uncommitted != 8 {
		t.Errorf("%d queues are uncommitted, want 8", uncommitted)
	}
}

func TestDelegatedChangeThatIsOutOfTurnDamagedOrNewerIsRefused(t *testing.T) {
	d := newDelegating(t)
	d.renew()
	d.propose(temporary("/", 1, 1))
	second := d.owner.Delegate(d.owner.Delegation(1), []topology.Command{temporary("/", 2, 1)})
	if _, result := d.log.ApplyDelegated(second); result.Err == nil {
		t.Error("a node that lacks the first change took the second")
	}
	d.renew()
	d.propose(temporary("/", 3, 1))
	if _, result := d.peer.ApplyDelegated(second); result.Err == nil {
		t.Error("a change of the last delegation was taken for one of the next")
	}
	message := topology.AppendDelegated(nil, second)
	for n := range message {
		if _, err := topology.DecodeDelegated(message[:n]); err == nil {
			t.Fatalf("a message cut to %d bytes was accepted", n)
		}
	}
	message[0]++
	if _, err := topology.DecodeDelegated(message); !errors.As(err, new(*codec.NewerError)) {
		t.Errorf("got %v, want a refusal of the newer format", err)
	}
}
