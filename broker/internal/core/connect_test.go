package core_test

import (
	"testing"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/refusal"
)

// latecomer is a principal for whom something happens while its limits are checked, which
// in a cluster can take a second.
type latecomer struct {
	auth.Principal
	meanwhile chan func()
}

func (l latecomer) Limit(state *topology.State, name string) (int64, bool) {
	select {
	case happen := <-l.meanwhile:
		happen()
	default:
	}
	return l.Principal.Limit(state, name)
}

func TestClientIsRefusedIfTheNodeIsDrainedWhileItConnects(t *testing.T) {
	n := startNode(t)
	n.session.Close()
	guest := latecomer{auth.StoredUser(n.State(), "guest"), make(chan func(), 1)}
	guest.meanwhile <- func() { must(t, n.cluster.DrainNode(t.Context(), n.cluster.Name(), true)) }
	if _, err := n.Connect(guest, "/", newClient()); refusal.KindOf(err) != refusal.Disconnected || n.registry.Len() != 0 {
		t.Errorf("got %v, and the node has %d clients", err, n.registry.Len())
	}
}

func TestRecreatedVHostDoesNotCountTheCloseOfAnEarlierConnection(t *testing.T) {
	n := startNode(t)
	_, err := n.Commit(t.Context(), &topology.DeleteVHost{Name: "/"})
	must(t, err)
	n.registry.Totals()
	n.session.Close()
	_, err = n.Commit(t.Context(), &topology.PutVHost{Name: "/"})
	must(t, err)
	if tally := n.registry.Totals().VHosts["/"]; tally != nil && tally.ConnectionsOpened != tally.ConnectionsClosed {
		t.Errorf("%d connections were opened and %d closed", tally.ConnectionsOpened, tally.ConnectionsClosed)
	}
}
