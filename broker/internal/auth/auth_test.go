package auth_test

import (
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"errors"
	"net"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/settings"
)

type rig struct {
	*auth.Logins
	t        *testing.T
	state    *topology.State
	settings settings.Settings
}

// newRig has the users guest, ann and CN=till. Each one's password is its name.
func newRig(t *testing.T) *rig {
	r := &rig{t: t, state: topology.New(), settings: settings.Default()}
	r.settings.Access.Mechanisms = []string{"PLAIN", "AMQPLAIN", "ANONYMOUS", "EXTERNAL"}
	r.Logins = auth.NewLogins(func() *topology.State { return r.state }, &r.settings)
	r.apply(&topology.PutVHost{Name: "/"}, user("guest"), user("ann"), user("CN=till"))
	return r
}

func user(name string, tags ...string) *topology.PutUser {
	return &topology.PutUser{Name: name, PasswordHash: auth.HashPassword(topology.DefaultAlgorithm, name), Tags: tags}
}

func (r *rig) apply(commands ...topology.Command) {
	r.t.Helper()
	var result topology.Result
	if r.state, result = r.state.Apply(commands...); result.Err != nil {
		r.t.Fatal(result.Err)
	}
}

func from(ip string) net.Addr { return &net.TCPAddr{IP: net.ParseIP(ip), Port: 1} }

func certified(name string) auth.Peer {
	certificate := &x509.Certificate{Subject: pkix.Name{CommonName: name}}
	return auth.Peer{TLS: &tls.ConnectionState{VerifiedChains: [][]*x509.Certificate{{certificate}}}}
}

func TestEachMechanismGivesItsUserOrSaysWhatIsWrong(t *testing.T) {
	local := auth.Peer{Address: from("127.0.0.1"), FieldTables: true}
	table := amqp.Table{{Name: "LOGIN", Value: amqp.String("ann")}, {Name: "PASSWORD", Value: amqp.String("ann")}}
	for name, c := range map[string]struct {
		mechanism, response string
		peer                auth.Peer
		user                string
		err                 error
	}{
		"plain":                  {"PLAIN", "\x00ann\x00ann", local, "ann", nil},
		"own authzid":            {"PLAIN", "ann\x00ann\x00ann", local, "ann", nil},
		"another's authzid":      {"PLAIN", "guest\x00ann\x00ann", local, "", auth.ErrMalformed},
		"too many parts":         {"PLAIN", "\x00ann\x00ann\x00", local, "", auth.ErrMalformed},
		"wrong password":         {"PLAIN", "\x00ann\x00guest", local, "", auth.ErrRefused},
		"unknown user":           {"PLAIN", "\x00bob\x00bob", local, "", auth.ErrRefused},
		"table":                  {"AMQPLAIN", string(table.Append(nil)), local, "ann", nil},
		"table without password": {"AMQPLAIN", string(table[:1].Append(nil)), local, "", auth.ErrMalformed},
		"table out of place":     {"AMQPLAIN", string(table.Append(nil)), auth.Peer{}, "", auth.ErrMechanism},
		"anonymous":              {"ANONYMOUS", "", local, "guest", nil},
		"anonymous from afar":    {"ANONYMOUS", "", auth.Peer{Address: from("203.0.113.9")}, "", auth.ErrRefused},
		"certificate":            {"EXTERNAL", "", certified("till"), "CN=till", nil},
		"stranger's certificate": {"EXTERNAL", "", certified("bob"), "", auth.ErrRefused},
		"no certificate":         {"EXTERNAL", "", auth.Peer{TLS: new(tls.ConnectionState)}, "", auth.ErrRefused},
		"no TLS":                 {"EXTERNAL", "", local, "", auth.ErrMechanism},
		"unknown mechanism":      {"GSSAPI", "", local, "", auth.ErrMechanism},
	} {
		synctest.Test(t, func(t *testing.T) {
			p, err := newRig(t).Check(t.Context(), c.mechanism, []byte(c.response), c.peer)
			if !errors.Is(err, c.err) || err == nil && p.Name() != c.user {
				t.Errorf("%s: got %v, %v; want %q, %v", name, p, err, c.user, c.err)
			}
		})
	}
}

func TestMechanismThatIsNotConfiguredIsNeitherOfferedNorAccepted(t *testing.T) {
	r, peer := newRig(t), auth.Peer{Address: from("127.0.0.1")}
	r.settings.Access.Mechanisms = []string{"EXTERNAL", "AMQPLAIN", "PLAIN"}
	if got := strings.Join(r.Mechanisms(peer), " "); got != "PLAIN" {
		t.Errorf("on offer: %s", got)
	}
	if _, err := r.Check(t.Context(), "ANONYMOUS", nil, peer); !errors.Is(err, auth.ErrMechanism) {
		t.Errorf("ANONYMOUS: %v", err)
	}
}

func TestFailuresDelayTheirHostButNeverAGoodLogin(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := newRig(t)
		want := func(password, ip string, delay time.Duration) {
			t.Helper()
			began := time.Now()
			_, err := r.CheckPassword(t.Context(), "ann", password, from(ip))
			if took := time.Since(began); took != delay || (err == nil) != (password == "ann") {
				t.Fatalf("%s from %s: %v after %v, want an answer after %v", password, ip, err, took, delay)
			}
		}
		for n := range 22 {
			want("wrong", "10.0.0.1", min(time.Duration(n+1)*100*time.Millisecond, 2*time.Second))
		}
		want("ann", "10.0.0.1", 0)
		want("wrong", "10.0.0.2", 100*time.Millisecond)
		time.Sleep(time.Minute)
		want("wrong", "10.0.0.1", 100*time.Millisecond)
		if got := r.settings.Meter.FailedLogins.Load(); got != 24 {
			t.Errorf("%d failures were counted", got)
		}
	})
}

func TestStoredUserFollowsChangesButNotANamesake(t *testing.T) {
	r := newRig(t)
	ann, bob := auth.StoredUser(r.state, "ann"), auth.StoredUser(r.state, "bob")
	grant := func(name string) {
		r.apply(user(name, "impersonator"), &topology.SetUserLimit{User: name, Name: topology.MaxChannels, Value: 3},
			&topology.SetPermission{Permission: topology.Permission{User: name, VHost: "/", Read: ".*"}})
	}
	want := func(when string, p auth.Principal, valid, granted bool) {
		t.Helper()
		_, limited := p.Limit(r.state, topology.MaxChannels)
		tagged, permitted := p.HasTag(r.state, "impersonator"), p.Permission(r.state, "/") != nil
		if err := p.Valid(r.state); (err == nil) != valid || limited != granted || tagged != granted || permitted != granted {
			t.Errorf("%s: validity %v, limited %v, tagged %v, permitted %v", when, err, limited, tagged, permitted)
		}
	}
	want("at first", ann, true, false)
	grant("ann")
	want("after a grant", ann, true, true)
	r.apply(&topology.DeleteUser{Name: "ann"})
	want("after deletion", ann, false, false)
	grant("ann")
	want("beside a namesake", ann, false, false)
	grant("bob")
	want("a user that came later", bob, false, false)
}
