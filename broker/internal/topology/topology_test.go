package topology_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/exchange"
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/queue/wire"
)

func mustApply(t testing.TB, s *topology.State, commands ...topology.Command) *topology.State {
	t.Helper()
	next, result := s.Apply(commands...)
	if result.Err != nil {
		t.Fatalf("command %d: %v", result.Failed, result.Err)
	}
	return next
}

func oneNode(t testing.TB) *topology.State {
	t.Helper()
	found := topology.LayoutChange{Event: topology.ClusterFounded, ClusterID: "c", Founders: []topology.Node{{ID: 1, Name: "n"}}}
	return mustApply(t, topology.New(), &topology.ChangeLayout{Change: found}, &topology.PutVHost{Name: "/"})
}

func table(t testing.TB, text string) amqp.Table {
	t.Helper()
	parsed, err := topology.TableFromJSON([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

func declare(name string, arguments amqp.Table) *topology.DeclareQueue {
	return &topology.DeclareQueue{VHost: "/", Name: name, Durable: true, Arguments: arguments, Origin: 1}
}

func policy(name, pattern string, definition amqp.Table, operator bool) *topology.SetPolicy {
	return &topology.SetPolicy{Policy: topology.Policy{VHost: "/", Name: name, Pattern: pattern, Definition: definition, Operator: operator}}
}

func randomCommand(t testing.TB, random *rand.Rand, s *topology.State) topology.Command {
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	flip := func() bool { return random.IntN(2) == 0 }
	vhost, name, user := pick("/", "/", "/", "v"), pick("a", "b", "c", "d"), pick("u", "w")
	owner := topology.Owner{Node: 1, Boot: 1, Connection: uint64(1 + random.IntN(2))}
	binding := topology.Binding{Source: pick("a", "b", "c", "amq.topic"), Key: pick("1", "2", "a.#"), Arguments: table(t, pick(`{}`, `{"k":1}`))}
	binding.Destination = exchange.Destination{Name: name, Exchange: flip()}
	id := wire.ID(1)
	if v := s.VHost(vhost); v != nil && v.Queue(name) != nil {
		id = v.Queue(name).ID
	}
	definition := table(t, pick(`{"max-length":5}`, `{"message-ttl":7}`, `{"alternate-exchange":"a"}`))
	common := []topology.Command{
		&topology.PutVHost{Name: vhost, Description: name, Tags: []string{name}, DefaultQueueType: pick("", "quorum")},
		&topology.DeclareQueue{VHost: vhost, Name: name, Durable: flip(), Origin: 1, Arguments: table(t, pick(`{}`, `{"x-queue-type":"stream"}`))},
		&topology.DeclareQueue{VHost: vhost, Name: name, Owner: owner, Origin: 1},
		&topology.DeclareExchange{VHost: vhost, Name: name, Durable: flip(), AutoDelete: flip(), Origin: 1,
			Type: pick("direct", "topic", "headers", exchange.ConsistentHash, exchange.Delayed), Arguments: table(t, `{"x-delayed-type":"topic"}`)},
		&topology.Bind{VHost: vhost, Binding: binding},
		&topology.Bind{VHost: vhost, Binding: binding},
		&topology.Unbind{VHost: vhost, Binding: binding},
	}
	if random.IntN(3) > 0 {
		return common[random.IntN(len(common))]
	}
	rare := []topology.Command{
		&topology.Seed{},
		&topology.DeleteVHost{Name: vhost},
		&topology.ProtectVHost{Name: vhost, Protected: flip()},
		&topology.SetVHostLimit{VHost: vhost, Name: topology.MaxQueues, Value: random.Int64N(9) - 4},
		&topology.PutUser{Name: user, PasswordHash: []byte(name), Tags: []string{name}, KeepTags: flip()},
		&topology.DeleteUser{Name: user},
		&topology.SetUserLimit{User: user, Name: topology.MaxChannels, Value: 3},
		&topology.SetPermission{Permission: topology.Permission{User: user, VHost: vhost, Read: "^(?!a)"}},
		&topology.ClearPermission{User: user, VHost: vhost},
		&topology.SetTopicPermission{TopicPermission: topology.TopicPermission{User: user, VHost: vhost, Exchange: name, Write: "{username}"}},
		&topology.ClearTopicPermission{User: user, VHost: vhost, Exchange: name, All: flip()},
		policy(name, pick("a|b", ""), definition, flip()),
		&topology.ClearPolicy{VHost: "/", Name: name, Operator: flip()},
		&topology.SetParameter{Parameter: topology.Parameter{VHost: vhost, Component: "tool", Name: name, Value: []byte("1")}},
		&topology.ClearParameter{VHost: vhost, Component: "tool", Name: name},
		&topology.SetGlobal{Name: name, Value: []byte("[]")},
		&topology.ClearGlobal{Name: name},
		&topology.DeleteExchange{VHost: vhost, Name: name, IfUnused: flip()},
		&topology.DeleteQueue{ID: id},
		&topology.PauseQueue{ID: id, Paused: flip()},
		&topology.ReleaseOwner{Owner: owner},
		&topology.ChangeLayout{Change: topology.LayoutChange{Event: topology.NodeStarted, Node: 1, Name: "n", Incarnation: s.Version}},
	}
	return rare[random.IntN(len(rare))]
}

func checkReferences(t *testing.T, s *topology.State) {
	t.Helper()
	reachable := 0
	for v := range s.VHosts() {
		outgoing, incoming := 0, 0
		for range v.Bindings() {
			outgoing++
		}
		for q := range v.Queues() {
			for range v.BindingsTo(exchange.Destination{Name: q.Name}) {
				incoming++
			}
			if reachable++; s.QueueByID(q.ID) != q {
				t.Fatalf("%s differs by name and by id", q)
			}
		}
		for x := range v.Exchanges() {
			for range v.BindingsTo(exchange.Destination{Name: x.Name, Exchange: true}) {
				incoming++
			}
			if s.QueueByID(x.DelayQueue) != nil {
				reachable++
			}
		}
		if outgoing != incoming || outgoing != v.BindingCount() {
			t.Fatalf("%d bindings leave, %d arrive, %d are counted", outgoing, incoming, v.BindingCount())
		}
	}
	for range s.Queues() {
		reachable--
	}
	if reachable != 0 {
		t.Fatalf("the queues by id and by name differ by %d", reachable)
	}
}

func TestReplicaFedByLogAndSnapshotsEqualsTheOriginal(t *testing.T) {
	random := rand.New(rand.NewPCG(5, 6))
	s, replica := oneNode(t), oneNode(t)
	for step := range 2500 {
		batch := []topology.Command{randomCommand(t, random, s), randomCommand(t, random, s)}[:1+random.IntN(2)]
		decoded, err := topology.Decode(topology.Encode(batch...))
		if err != nil {
			t.Fatal(err)
		}
		old, before := s, s.Snapshot()
		var result topology.Result
		s, result = s.Apply(batch...)
		replica, _ = replica.Apply(decoded...)
		if !bytes.Equal(old.Snapshot(), before) || result.Err != nil && s != old {
			t.Fatalf("step %d: an old state changed, or a refused batch did something", step)
		}
		if sent, err := topology.DecodeResult(result.Encode()); err != nil || fmt.Sprint(sent) != fmt.Sprint(result) {
			t.Fatalf("step %d: %v arrived as %v, %v", step, result, sent, err)
		}
		if random.IntN(10) == 0 {
			if replica, err = topology.Restore(replica.Snapshot()); err != nil {
				t.Fatal(err)
			}
		}
		if !bytes.Equal(s.Snapshot(), replica.Snapshot()) {
			t.Fatalf("step %d: the replica differs", step)
		}
		checkReferences(t, replica)
		s.QueueChanges(old, func(was, is *topology.Queue) {
			if was != nil && is != nil && was.Config() != is.Config() && is.ConfigVersion <= was.ConfigVersion {
				t.Fatalf("step %d: %s changed without a new version", step, is)
			}
		})
		for q := range s.Queues() {
			if replica.QueueByID(q.ID).Config() != q.Config() {
				t.Fatalf("step %d: the replica configures %s differently", step, q)
			}
		}
	}
}

func TestDamagedOrNewerDataIsRefused(t *testing.T) {
	command := declare("q", table(t, `{"x-expires":5}`))
	snapshot, batch := mustApply(t, oneNode(t), command).Snapshot(), topology.Encode(command)
	for n := range len(snapshot) {
		if _, err := topology.Restore(snapshot[:n]); err == nil {
			t.Fatalf("a snapshot cut to %d bytes was accepted", n)
		}
	}
	for n := range len(batch) {
		if _, err := topology.Decode(batch[:n]); err == nil {
			t.Fatalf("a batch cut to %d bytes was accepted", n)
		}
	}
	snapshot[0], batch[0] = 99, 99
	_, restoreErr := topology.Restore(snapshot)
	_, decodeErr := topology.Decode(batch)
	var newer *codec.NewerError
	if !errors.As(restoreErr, &newer) || !errors.As(decodeErr, &newer) {
		t.Fatalf("got %v and %v", restoreErr, decodeErr)
	}
}

func TestWhichOfArgumentPolicyAndOperatorPolicyWins(t *testing.T) {
	for _, c := range []struct{ queueType, key, argument, policy, operator, want string }{
		{"classic", "max-length", "5", "9", "7", "5 argument"},
		{"classic", "max-length", "9", "5", "7", "5 policy"},
		{"quorum", "message-ttl", "9", "7", "5", "5 operator_policy"},
		{"quorum", "delivery-limit", "-1", "7", "", "7 policy"},
		{"quorum", "delivery-limit", "3", "-1", "", "3 argument"},
		{"classic", "delivery-limit", "", "3", "", ""},
		{"classic", "overflow", `"drop-head"`, `"reject-publish"`, "", "drop-head argument"},
		{"quorum", "overflow", `"drop-head"`, `"reject-publish"`, "", "reject-publish policy"},
		{"classic", "overflow", "", `"drop-head"`, `"reject-publish"`, "reject-publish operator_policy"},
		{"quorum", "dead-letter-exchange", `"a"`, `"b"`, "", "a argument"},
		{"stream", "max-length-bytes", "5", "9", "", "9 policy"},
		{"stream", "max-age", `"1h"`, `"7D"`, "", "7D policy"},
		{"classic", "delayed-retry-type", "", `"all"`, "", "all policy"},
	} {
		arguments := fmt.Sprintf(`{"x-queue-type":%q}`, c.queueType)
		if c.argument != "" {
			arguments = fmt.Sprintf(`{"x-queue-type":%q,"x-%s":%s}`, c.queueType, c.key, c.argument)
		}
		s := mustApply(t, oneNode(t), declare("q", table(t, arguments)))
		for operator, value := range map[bool]string{false: c.policy, true: c.operator} {
			if value != "" {
				s = mustApply(t, s, policy("p", "^q", table(t, fmt.Sprintf(`{%q:%s}`, c.key, value)), operator))
			}
		}
		got := ""
		for _, setting := range s.VHost("/").Queue("q").Settings() {
			got += fmt.Sprintf("%v %s", setting.Value, setting.Source)
		}
		if got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestSlowPolicyPatternIsRefusedBeforeItIsProposed(t *testing.T) {
	s := mustApply(t, oneNode(t), declare(strings.Repeat("a", 60)+"!", nil))
	_, result := s.Check(policy("slow", "^(?=a)(a+)+$", table(t, `{"max-length":1}`), false))
	if result.Err == nil || !strings.Contains(result.Err.Text, "policy 'slow' takes too long") {
		t.Fatalf("got %v", result.Err)
	}
}

func BenchmarkDeclareAmong100000Queues(b *testing.B) {
	s, n := oneNode(b), 0
	for ; n < 100_000; n++ {
		s = mustApply(b, s, declare(fmt.Sprint(n), nil))
	}
	for b.Loop() {
		n++
		mustApply(b, s, declare(fmt.Sprint(n), nil))
	}
}

// FuzzStoredFormats exercises the decoders of batches, results and snapshots.
func FuzzStoredFormats(f *testing.F) {
	s, random := oneNode(f), rand.New(rand.NewPCG(1, 1))
	for range 150 {
		command := randomCommand(f, random, s)
		next, result := s.Apply(command)
		f.Add(topology.Encode(command))
		f.Add(result.Encode())
		s = next
	}
	f.Add(s.Snapshot())
	f.Fuzz(func(t *testing.T, data []byte) {
		if commands, err := topology.Decode(data); err == nil {
			next, _ := s.Apply(commands...)
			if _, err := topology.Restore(next.Snapshot()); err != nil {
				t.Fatalf("an accepted batch left a state that cannot be restored: %v", err)
			}
		}
		_, _ = topology.DecodeResult(data)
		_, _ = topology.Restore(data)
	})
}
