package definitions_test

import (
	"bytes"
	"encoding/binary"
	"os"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/definitions"
	"github.com/warrenmq/warren/broker/internal/topology"
)

func legacy(t *testing.T) []byte {
	t.Helper()
	file, err := os.ReadFile("testdata/legacy.json")
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func load(t *testing.T, state *topology.State, file []byte, vhost string) (*topology.State, []string) {
	t.Helper()
	plan, err := definitions.Prepare(file, state, definitions.Options{VHost: vhost, Origin: 1})
	if err != nil {
		t.Fatal(err)
	}
	next, result := state.Apply(plan.Commands...)
	if result.Err != nil {
		t.Fatal(plan.Blame(result))
	}
	return next, plan.Warnings
}

func export(t *testing.T, state *topology.State, v *topology.VHost) []byte {
	t.Helper()
	file, err := definitions.Export(state, v, "c")
	if err != nil {
		t.Fatal(err)
	}
	return file
}

func TestLegacyFileLosesOnlyWhatAWarningNames(t *testing.T) {
	state, warnings := load(t, topology.New(), legacy(t), "")
	want := []string{"'ha'.*ha-mode", "'ha'.*left out", "'short'.*ha-mode", "'mover'.*shovel", "'recent'.*x-recent-history", "'tickets'.*x-consumer-timeout", "bindings[1].*'recent'"}
	if len(warnings) != len(want) {
		t.Fatalf("warnings: %q", warnings)
	}
	for i, parts := range want {
		if entry, reason, _ := strings.Cut(parts, ".*"); !strings.Contains(warnings[i], entry) || !strings.Contains(warnings[i], reason) {
			t.Errorf("warning %q does not say %s", warnings[i], parts)
		}
	}
	for name, plain := range map[string]string{"guard": "whistle", "driver": "signal", "renée": "café"} {
		u := state.User(name)
		if !auth.PasswordMatches(u, plain) || auth.PasswordMatches(u, plain+"x") {
			t.Errorf("%s's hash does not tell the right password from a wrong one", name)
		}
	}
	v := state.VHost("/rail")
	tickets, refunds := v.Queue("tickets").Config(), v.Queue("refunds").Config()
	if !tickets.Durable || tickets.MaxLength.Value != 30 || refunds.MaxLength.Value != 70 || refunds.MessageTTL.Value != 9007199254 {
		t.Errorf("tickets: %+v\nrefunds: %+v", tickets, refunds)
	}
	if len(slices.Collect(v.Bindings())) != 2 || v.Limits["max-queues"] != 9 || v.Description != "Trains" || !slices.Equal(state.User("guard").Tags, []string{"monitoring", "management"}) {
		t.Errorf("imported as %s", export(t, state, nil))
	}
	if _, copied := state.Global("internal_cluster_id"); copied {
		t.Error("the other cluster's id was imported")
	}
}

func TestExportImportsAsTheSameDefinitions(t *testing.T) {
	state, _ := load(t, topology.New(), legacy(t), "")
	whole := export(t, state, nil)
	for _, target := range []*topology.State{topology.New(), state} {
		copied, warnings := load(t, target, whole, "")
		if again := export(t, copied, nil); !bytes.Equal(again, whole) || len(warnings) > 0 {
			t.Fatalf("exported %s\nthen %s\nwith warnings %q", whole, again, warnings)
		}
	}
	one := export(t, state, state.VHost("/rail"))
	state, _ = state.Apply(&topology.PutVHost{Name: "copy", Description: "Trains", Tags: []string{"eu"}})
	state, _ = load(t, state, one, "copy")
	if again := export(t, state, state.VHost("copy")); !bytes.Equal(again, bytes.ReplaceAll(one, []byte("/rail"), []byte("copy"))) {
		t.Fatalf("exported %s\nthen %s", one, again)
	}
}

func TestFilesSavedOnWindowsReadTheSame(t *testing.T) {
	state, _ := load(t, topology.New(), legacy(t), "")
	text := "\ufeff" + strings.ReplaceAll(string(legacy(t)), "\n", "\r\n")
	var wide []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		wide = binary.LittleEndian.AppendUint16(wide, unit)
	}
	for _, file := range [][]byte{[]byte(text), wide} {
		if other, _ := load(t, topology.New(), file, ""); !bytes.Equal(other.Snapshot(), state.Snapshot()) {
			t.Errorf("read as %s", export(t, other, nil))
		}
	}
}

func TestWholeNumberMayBeWrittenWithAPoint(t *testing.T) {
	state, _ := load(t, topology.New(), []byte(`{"vhosts":[{"name":"v"}],"queues":[{"name":"q","vhost":"v","arguments":{"x-message-ttl":6e4,"x-max-length":30.0}}]}`), "")
	if config := state.VHost("v").Queue("q").Config(); config.MessageTTL.Value != 60_000 || config.MaxLength.Value != 30 {
		t.Fatalf("imported as %+v", config)
	}
}

func TestExistingQueueIsKeptWithAWarning(t *testing.T) {
	state, _ := load(t, topology.New(), legacy(t), "")
	after, warnings := load(t, state, []byte(`{"queues":[{"name":"tickets","vhost":"/rail","durable":false}]}`), "")
	if after != state || len(warnings) != 1 || !strings.Contains(warnings[0], "inequivalent arg 'durable'") {
		t.Fatalf("changed: %v, warnings: %q", after != state, warnings)
	}
}

func TestRefusalNamesTheEntryAndTheCause(t *testing.T) {
	state, _ := load(t, topology.New(), legacy(t), "")
	for file, want := range map[string]string{
		"":                         "the file is empty",
		"[]":                       "one JSON object",
		"{\n \"users\": [],\n}":    "not JSON at line 3, column 1",
		"{\"a\": \"caf\xe9\"}":     "not UTF-8 at line 1, column 11",
		`{"queues":{"name":"q"}}`:  "queues must be a list",
		`{"queues":[null]}`:        "queues[0]: must be an object",
		`{"users":[{"name":"u"}]}`: "users[0] (name 'u'): tags is required",
		`{"users":[{"name":"u","tags":"","password_hash":"!"}]}`:                                           "not base64",
		`{"users":[{"name":"u","tags":"","password":123456}]}`:                                             "password must be a string",
		`{"queues":[{"name":"q"}]}`:                                                                        "vhost is required",
		`{"queues":[{"name":"q","vhost":"/rail","durable":"maybe"}]}`:                                      "durable must be true or false",
		`{"queues":[{"name":"q","vhost":"x"},{"name":"r","vhost":"y"}]}`:                                   "vhost x not found; queues[1] (name 'r', vhost 'y'): vhost y not found",
		`{"queues":[{"name":"q","vhost":"/rail","arguments":{"x-expires":"5"}}]}`:                          "invalid arg 'x-expires'",
		`{"exchanges":[{"name":"x","vhost":"/rail","type":"drect"}]}`:                                      "unknown exchange type 'drect'",
		`{"permissions":[{"user":"nobody","vhost":"/rail","configure":"","write":"","read":""}]}`:          "user 'nobody' not found",
		`{"permissions":[{"user":"guard","vhost":"/rail","configure":"(","write":"","read":""}]}`:          "invalid configure pattern '('",
		`{"policies":[{"name":"p","vhost":"/rail","pattern":"","definition":{"max-lenght":1}}]}`:           "'max-lenght' is not among",
		`{"bindings":[{"source":"trips","vhost":"/rail","destination":"q","destination_type":"queue"}]}`:   "no queue 'q' in vhost '/rail'",
		`{"bindings":[{"source":"trips","vhost":"/rail","destination":"tickets","destination_type":"q"}]}`: "must be queue or exchange",
	} {
		if _, err := definitions.Prepare([]byte(file), state, definitions.Options{Origin: 1}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", file, err, want)
		}
	}
}

// FuzzImport wants any file either refused, or imported as something that exports and imports again.
func FuzzImport(f *testing.F) {
	file, err := os.ReadFile("testdata/legacy.json")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(file)
	f.Add([]byte(`{"vhosts":[{"name":"v"}],"queues":[{"name":"q","vhost":"v","arguments":{"x-max-length":1,"a":[{"b":1.5}]}}]}`))
	f.Fuzz(func(t *testing.T, file []byte) {
		plan, err := definitions.Prepare(file, topology.New(), definitions.Options{Origin: 1})
		if err != nil {
			return
		}
		commands, err := topology.Decode(topology.Encode(plan.Commands...))
		if err != nil {
			t.Fatalf("the plan cannot be read back from the log: %v", err)
		}
		state, result := topology.New().Apply(commands...)
		if result.Err != nil {
			t.Fatalf("the plan was accepted and then failed: %s", plan.Blame(result))
		}
		load(t, topology.New(), export(t, state, nil), "")
	})
}
