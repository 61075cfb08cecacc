package config

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"
)

const maxMessageSize = 512 << 20

// key is a line of the schema. In its pattern * is one part of a key, and a final
// ** is all the rest. The first pattern that matches counts.
type key struct {
	pattern string
	set     setter
}

func (k key) matches(parts []string) bool {
	i := 0
	for want := range strings.SplitSeq(k.pattern, ".") {
		if i == len(parts) || want != parts[i] && (want[0] != '*' || parts[i] == "") {
			return false
		}
		if i++; want == "**" {
			return true
		}
	}
	return i == len(parts)
}

// applyKeys applies the last entry of each key, and returns those that set an option.
func (l *loader) applyKeys(entries []entry) map[string]entry {
	own := map[string]entry{}
	schema := slices.Concat(l.listenerKeys(), l.accessKeys(), l.brokerKeys(), l.quotaKeys(), l.logKeys(), l.clusterKeys(), foreignKeys())
	for _, o := range l.options() {
		if !strings.HasPrefix(o.Name, "config") {
			schema = append(schema, key{o.key(), func(string) error { own[o.Name] = l.at; return nil }})
		}
	}
	last := map[string]int{}
	for i, e := range entries {
		last[e.key] = i
	}
	for i, e := range entries {
		if last[e.key] != i {
			continue
		}
		l.at = e
		parts := strings.Split(e.key, ".")
		found := slices.IndexFunc(schema, func(k key) bool { return k.matches(parts) })
		if found < 0 && e.erlang {
			l.checkErlang(e.place()+": "+e.key, e.key)
			continue
		} else if found < 0 {
			hint := ""
			if len(l.problems) < maxProblemsShown {
				hint = suggest(parts, schema)
			}
			l.fail(e.place(), fmt.Errorf("unknown key %s%s", e.key, hint))
			continue
		}
		err := schema[found].set(e.value)
		if why, ok := errors.AsType[ignored](err); ok {
			l.warn("%s: %s is ignored: %s", e.place(), e.key, why)
		} else if e.erlang && e.value == "" {
			l.fail(e.place()+": "+e.key, errors.New("Warren cannot read this Erlang value: move the setting into rabbitmq.conf"))
		} else {
			l.fail(e.place()+": "+e.key, err)
		}
	}
	return own
}

func (l *loader) brokerKeys() []key {
	p := &l.Protocol
	channelMax := func(value string) error {
		err := integer(&p.ChannelMax, 0, math.MaxUint16)(value)
		if p.ChannelMax == 0 {
			p.ChannelMax = math.MaxUint16
		}
		return err
	}
	return []key{
		{"heartbeat", duration(&p.Heartbeat, time.Second, 0, math.MaxUint16)},
		{"handshake_timeout", duration(&p.HandshakeTimeout, time.Millisecond, 1, math.MaxInt32)},
		{"consumer_timeout", orUnlimited(duration(&p.ConsumerTimeout, time.Millisecond, 0, math.MaxInt64/int64(2*time.Millisecond)))},
		{"frame_max", integer(&p.FrameMax, 4096, 16<<20)},
		{"channel_max", channelMax},
		{"max_channels_per_connection", channelMax},
		{"max_message_size", size(&p.MaxMessageSize, maxMessageSize)},
		{"default_queue_type", oneOf(&p.DefaultQueueType, "classic", "quorum", "stream")},
		{"quorum_queue.nack_counts_as_failure", boolean(&l.NackCountsAsFailure)},

		{"vm_memory_high_watermark.relative", l.memory.setRelative(1)},
		{"vm_memory_high_watermark.absolute", l.memory.setAbsolute},
		{"total_memory_available_override_value", size(&l.StatedMemory, math.MaxInt64)},
		{"disk_free_limit.relative", l.disk.setRelative(1000)},
		{"disk_free_limit.absolute", l.disk.setAbsolute},

		{"load_definitions", l.path(&l.DefinitionsPath)},
		{"management.load_definitions", l.path(&l.DefinitionsPath)},
		{"definitions.local.path", l.path(&l.DefinitionsPath)},
		{"definitions.import_backend", refuse("it imports definitions only from files", "local_filesystem", "local", "rabbit_definitions_import_local_filesystem")},
		{"definitions.skip_if_unchanged", boolean(&l.SkipUnchangedDefinitions)},
	}
}

// suggest names the key that is nearest to a misspelt one, if any is near.
func suggest(parts []string, schema []key) string {
	typed := strings.ToLower(strings.Join(parts, "."))
	best, bestDistance := "", max(2, len(typed)/4)+1
	for _, k := range schema {
		candidate := k.fill(parts)
		distance := editDistance(typed, strings.ToLower(candidate))
		// A key that lacks only its first or last part is nearer than its letters say.
		if strings.HasPrefix(candidate, typed+".") || strings.HasSuffix(candidate, "."+typed) {
			distance = min(distance, 2)
		}
		if distance < bestDistance {
			best, bestDistance = candidate, distance
		}
	}
	if best == "" {
		return ""
	}
	return "; did you mean " + best + "?"
}

// fill puts the typed parts in place of the pattern's wildcards.
func (k key) fill(parts []string) string {
	filled := strings.Split(k.pattern, ".")
	for i, want := range filled {
		switch {
		case want[0] != '*':
		case i >= len(parts) || parts[i] == "":
			filled[i] = "NAME"
		case want == "*":
			filled[i] = parts[i]
		default:
			filled[i] = strings.Join(parts[i:], ".")
		}
	}
	return strings.Join(filled, ".")
}

func editDistance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
