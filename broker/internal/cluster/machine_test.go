package cluster

import (
	"bytes"
	"errors"
	"testing"

	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/raftstore"
)

func send(t *testing.T, m *machine, p proposal, command topology.Command) []byte {
	t.Helper()
	p.commands = topology.Encode(command)
	entries := []raftstore.Entry{{Data: p.encode()}}
	if err := m.Apply(entries); err != nil {
		t.Fatal(err)
	}
	return entries[0].Result.(applied).result
}

func throughSnapshot(t *testing.T, m *machine) *machine {
	t.Helper()
	snapshot, err := m.Snapshot()
	var stored bytes.Buffer
	restored := newMachine(func() {})
	if err := errors.Join(err, snapshot.Save(&stored), restored.Restore(&stored)); err != nil {
		t.Fatal(err)
	}
	return restored
}

func TestResentProposalGetsItsFirstResultAndDoesNotUndoLaterChanges(t *testing.T) {
	m, create := newMachine(func() {}), &topology.PutVHost{Name: "shop"}
	original := proposal{node: 1, incarnation: 1, sequence: 1, floor: 1}
	first := send(t, m, original, create)
	send(t, m, proposal{node: 2, incarnation: 1, sequence: 1, floor: 1}, &topology.DeleteVHost{Name: "shop"})

	m = throughSnapshot(t, m)
	if again := send(t, m, original, create); !bytes.Equal(again, first) {
		t.Errorf("the result changed from %q to %q", first, again)
	}
	if m.state.Load().VHost("shop") != nil {
		t.Error("the resent proposal brought the virtual host back")
	}
}

func TestProposalThatItsNodeGaveUpOnIsDropped(t *testing.T) {
	for name, later := range map[string]proposal{
		"timed out": {node: 1, incarnation: 1, sequence: 2, floor: 2},
		"restarted": {node: 1, incarnation: 2, sequence: 1, floor: 1},
	} {
		m := newMachine(func() {})
		send(t, m, later, &topology.PutVHost{Name: "later"})
		m = throughSnapshot(t, m)
		send(t, m, proposal{node: 1, incarnation: 1, sequence: 1, floor: 1}, &topology.PutVHost{Name: "late"})
		if m.state.Load().VHost("late") != nil {
			t.Errorf("a proposal took effect after its node had %s", name)
		}
	}
}

func TestNewerEntryOrSnapshotIsRefused(t *testing.T) {
	m, newer := newMachine(func() {}), []byte{machineVersion + 1, 0, 0, 0, 0}
	for _, err := range []error{m.Apply([]raftstore.Entry{{Data: newer}}), m.Restore(bytes.NewReader(newer))} {
		if _, ok := errors.AsType[*codec.NewerError](err); !ok {
			t.Errorf("got %v, want a refusal of the newer format", err)
		}
	}
}
