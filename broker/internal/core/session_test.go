package core_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/clients"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/refusal"
)

// visitor is a principal that no stored user stands behind. It may use what begins
// with "amq." or "visitor.", in the virtual host "/", for as long as its sponsor exists.
type visitor struct{ sponsor string }

type prefixes [2]string

func (p prefixes) Allows(_ topology.Access, name string) (bool, error) {
	return strings.HasPrefix(name, p[0]) || strings.HasPrefix(name, p[1]), nil
}

func (visitor) Name() string                                { return "visitor" }
func (visitor) HasTag(_ *topology.State, tag string) bool   { return tag == "impersonator" }
func (visitor) Limit(*topology.State, string) (int64, bool) { return 1, true }

func (v visitor) Valid(state *topology.State) error {
	if state.User(v.sponsor) == nil {
		return errors.New("the visit is over")
	}
	return nil
}

func (visitor) Permission(_ *topology.State, vhost string) auth.Permission {
	if vhost != "/" {
		return nil
	}
	return prefixes{"amq.", "visitor."}
}

func (visitor) TopicPermission(*topology.State, string, string) auth.Permission {
	return prefixes{"news.", "weather."}
}

func TestPrincipalNeedNotBeAStoredUser(t *testing.T) {
	r, revoked := start(t), newClient()
	_, err := r.Commit(t.Context(), &topology.PutUser{Name: "host"}, &topology.PutVHost{Name: "private"})
	must(t, err)
	s, err := r.Connect(visitor{"host"}, "/", revoked)
	must(t, err)
	defer s.Close()
	refused := func(what string, err error, kind refusal.Kind) {
		t.Helper()
		if refusal.KindOf(err) != kind {
			t.Errorf("%s: got %v, want %v", what, err, kind)
		}
	}
	router := s.NewRouter()
	publish := func(key string) error {
		_, err := router.Route([]byte("amq.topic"), []byte(key), new(amqp.Properties))
		return err
	}

	_, err = s.DeclareQueue(t.Context(), core.QueueSpec{Name: "visitor.inbox", Durable: true})
	must(t, err)
	must(t, publish("news.today"))
	must(t, s.OpenChannel())
	var asAnother amqp.Properties
	must(t, asAnother.Parse(asAnother.AppendEdited(nil, amqp.Edit{Set: []amqp.Setting{{Property: amqp.UserID, Text: "another"}}})))
	_, err = s.Publish(t.Context(), "amq.topic", "news.today", asAnother, nil)
	must(t, err)
	if err := s.CheckQueue("orders", core.Write); !strings.HasSuffix(err.Error(), "for user 'visitor'") {
		t.Errorf("a refusal does not name the principal: %v", err)
	}
	refused("another's queue", s.CheckQueue("orders", core.Read), refusal.Forbidden)
	refused("another topic", publish("payroll"), refusal.Forbidden)
	refused("a second channel", s.OpenChannel(), refusal.NotAllowed)
	_, err = r.Connect(visitor{"host"}, "/", newClient())
	refused("a second connection", err, refusal.NotAllowed)
	_, err = r.RequestSession(visitor{"host"}, "private")
	refused("another vhost", err, refusal.NotAllowed)

	_, err = r.Commit(t.Context(), &topology.DeleteUser{Name: "host"})
	must(t, err)
	refused("a publish after the end", publish("news.today"), refusal.Forbidden)
	if reason := <-revoked.closed; reason.Error() != clients.Disconnect("the visit is over").Error() {
		t.Errorf("revoked because %q", reason)
	}
}
