package exchange_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/exchange"
	"github.com/warrenmq/warren/internal/refusal"
	"github.com/warrenmq/warren/test/amqptest"
)

func to(queue, key string, arguments ...amqp.Field) exchange.Binding {
	return exchange.Binding{Destination: exchange.Destination{Name: queue}, Key: key, Arguments: arguments}
}

func field(name string, v amqp.Value) amqp.Field { return amqp.Field{Name: name, Value: v} }

func bind(t testing.TB, table *exchange.Table, bindings ...exchange.Binding) *exchange.Table {
	t.Helper()
	for _, b := range bindings {
		var err *refusal.Error
		if table, err = table.Bind(b); err != nil {
			t.Fatal(err)
		}
	}
	return table
}

func build(t testing.TB, exchangeType string, bindings ...exchange.Binding) *exchange.Table {
	t.Helper()
	table, err := exchange.New(exchangeType, nil)
	if err != nil {
		t.Fatal(err)
	}
	return bind(t, table, bindings...)
}

func withHeaders(t testing.TB, headers ...amqp.Field) *amqp.Properties {
	t.Helper()
	var p amqp.Properties
	if err := p.Parse(p.AppendEdited(nil, amqp.Edit{SetHeaders: headers})); err != nil {
		t.Fatal(err)
	}
	return &p
}

func reached(m *exchange.Matcher, table *exchange.Table, key string, p *amqp.Properties) []string {
	var names []string
	for _, b := range m.Match(nil, table, []string{key}, p) {
		names = append(names, b.Destination.Name)
	}
	slices.Sort(names)
	return names
}

func words(key string) []string {
	if key == "" {
		return nil
	}
	return strings.Split(key, ".")
}

func topicModel(pattern, key []string) bool {
	switch {
	case len(pattern) == 0:
		return len(key) == 0
	case pattern[0] == "#":
		return topicModel(pattern[1:], key) || len(key) > 0 && topicModel(pattern, key[1:])
	}
	return len(key) > 0 && (pattern[0] == "*" || pattern[0] == key[0]) && topicModel(pattern[1:], key[1:])
}

func TestTopicAgreesWithTheDefinitionThroughBindsAndUnbinds(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	phrase := func() string {
		parts := make([]string, random.IntN(6))
		for i := range parts {
			parts[i] = []string{"a", "b", "", "*", "#", "#", "a#"}[random.IntN(7)]
		}
		return strings.Join(parts, ".")
	}
	var m exchange.Matcher
	table, patterns := build(t, exchange.Topic), map[string]bool{}
	for range 2000 {
		if p := phrase(); patterns[p] {
			table = table.Unbind(to(p, p))
			delete(patterns, p)
		} else {
			table, patterns[p] = bind(t, table, to(p, p)), true
		}
		key := phrase()
		var want []string
		for p := range patterns {
			if topicModel(words(p), words(key)) {
				want = append(want, p)
			}
		}
		slices.Sort(want)
		if got := reached(&m, table, key, nil); !slices.Equal(got, want) {
			t.Fatalf("key %q reached %q, want %q", key, got, want)
		}
	}
}

// A matcher that backtracks would not finish this in a lifetime.
func TestPatternFullOfHashesDoesNotBlowUp(t *testing.T) {
	table := build(t, exchange.Topic, to("miss", strings.Repeat("#.a.", 60)+"z"), to("hit", strings.Repeat("#.", 120)+"a"))
	got := reached(new(exchange.Matcher), table, strings.Repeat("a.", 126)+"a", nil)
	if !slices.Equal(got, []string{"hit"}) {
		t.Fatalf("reached %q", got)
	}
}

func TestHeaderRules(t *testing.T) {
	mode := func(m string) amqp.Field { return field("x-match", amqp.String(m)) }
	one, two, x := field("a", amqptest.Int32(1)), field("b", amqptest.Int32(2)), field("x-a", amqptest.Int32(1))
	for name, c := range map[string]struct {
		binding, message amqp.Table
		want             bool
	}{
		"all needs every header":     {amqp.Table{one, two}, amqp.Table{one}, false},
		"any needs one":              {amqp.Table{mode("any"), one, two}, amqp.Table{two}, true},
		"all of nothing":             {amqp.Table{x}, nil, true},
		"any of nothing":             {amqp.Table{mode("any"), x}, amqp.Table{x}, false},
		"any-with-x":                 {amqp.Table{mode("any-with-x"), x}, amqp.Table{x}, true},
		"all-with-x":                 {amqp.Table{mode("all-with-x"), x}, nil, false},
		"void tests presence":        {amqp.Table{field("a", amqp.Void())}, amqp.Table{one}, true},
		"void needs presence":        {amqp.Table{field("a", amqp.Void())}, amqp.Table{two}, false},
		"integer widths are equal":   {amqp.Table{one}, amqp.Table{field("a", amqp.Int64(1))}, true},
		"a float is not an integer":  {amqp.Table{one}, amqp.Table{field("a", amqp.Float64(1))}, false},
		"a string is not an integer": {amqp.Table{one}, amqp.Table{field("a", amqp.String("1"))}, false},
		"bytes equal a string":       {amqp.Table{field("a", amqp.String("v"))}, amqp.Table{field("a", amqp.Bytes([]byte("v")))}, true},
	} {
		table := build(t, exchange.Headers, to("q", "", c.binding...))
		if got := reached(new(exchange.Matcher), table, "", withHeaders(t, c.message...)) != nil; got != c.want {
			t.Errorf("%s: matched = %v", name, got)
		}
	}
}

func TestBindingIdentityIgnoresArgumentOrderButNotWidth(t *testing.T) {
	a, b := field("a", amqptest.Int32(1)), field("b", amqptest.Int32(2))
	table := build(t, exchange.Direct, to("q", "k", a, b), to("q", "k", b, a), to("q", "k", field("a", amqp.Int64(1)), b))
	if rest := table.Unbind(to("q", "k", b, a)); table.Len() != 2 || rest.Len() != 1 {
		t.Fatalf("%d bindings, then %d; want 2, then 1", table.Len(), rest.Len())
	}
}

func TestConsistentHashFollowsWeightsAndMovesOnlyTheKeysOfAChangedQueue(t *testing.T) {
	before := build(t, exchange.ConsistentHash, to("a", "1"), to("b", "1"), to("c", "2"))
	after := build(t, exchange.ConsistentHash, to("d", "4"), to("c", "2"), to("b", "1"), to("a", "1"))
	var m exchange.Matcher
	share := map[string]int{}
	for i := range 8000 {
		was, is := reached(&m, before, fmt.Sprint(i), nil)[0], reached(&m, after, fmt.Sprint(i), nil)[0]
		if is != was && is != "d" {
			t.Fatalf("key %d moved from %s to %s", i, was, is)
		}
		share[is]++
	}
	for queue, want := range map[string]int{"a": 1000, "b": 1000, "c": 2000, "d": 4000} {
		if got := share[queue]; got < want*9/10 || got > want*11/10 {
			t.Errorf("%s got %d keys, want about %d", queue, got, want)
		}
	}
}

// Users' ordering depends on a key staying with its queue across an upgrade.
func TestHashesNeverChange(t *testing.T) {
	for exchangeType, want := range map[string]string{exchange.ConsistentHash: "abbccaaaccacabcaccccbcba", exchange.ModulusHash: "bccaaacbbaccacbcaaaaabca"} {
		table, got := build(t, exchangeType, to("c", "2"), to("a", "1"), to("b", "1")), ""
		for i := range 24 {
			got += reached(new(exchange.Matcher), table, fmt.Sprint("key", i), nil)[0]
		}
		if got != want {
			t.Errorf("%s sent the keys to %s, want %s", exchangeType, got, want)
		}
	}
}

func TestLocalRandomPicksEachLocalQueueAndNoOther(t *testing.T) {
	table := build(t, exchange.LocalRandom, to("a", ""), to("b", ""), to("far", ""))
	m := exchange.Matcher{Local: func(d exchange.Destination) bool { return d.Name != "far" }}
	picks := map[string]int{}
	for range 200 {
		picks[strings.Join(reached(&m, table, "", nil), "+")]++
	}
	if len(picks) != 2 || picks["a"] == 0 || picks["b"] == 0 {
		t.Fatalf("picked %v", picks)
	}
}

func TestRoutingAllocatesNothing(t *testing.T) {
	header := field("h", amqp.String("v"))
	p, keys := withHeaders(t, header), []string{"a.b"}
	for exchangeType, key := range map[string]string{
		exchange.Direct: "a.b", exchange.Topic: "#.b", exchange.Fanout: "", exchange.Headers: "",
		exchange.ConsistentHash: "1", exchange.ModulusHash: "", exchange.LocalRandom: "",
	} {
		table := build(t, exchangeType, to("q", key, header), to("r", key))
		var m exchange.Matcher
		var out []*exchange.Binding
		m.Match(nil, table, keys, p)
		if n := testing.AllocsPerRun(20, func() { out = m.Match(out[:0], table, keys, p) }); n != 0 || len(out) == 0 {
			t.Errorf("%s: %v allocations, %d matches", exchangeType, n, len(out))
		}
	}
}

func BenchmarkTopic(b *testing.B) {
	for _, bindings := range []int{100, 100_000} {
		b.Run(fmt.Sprint(bindings), func(b *testing.B) {
			table := build(b, exchange.Topic)
			for i := range bindings {
				table = bind(b, table, to(fmt.Sprint(i), fmt.Sprintf("orders.%d.*.#", i)))
			}
			var m exchange.Matcher
			var out []*exchange.Binding
			keys := []string{"orders.42.created.eu"}
			for b.Loop() {
				out = m.Match(out[:0], table, keys, nil)
			}
		})
	}
}
