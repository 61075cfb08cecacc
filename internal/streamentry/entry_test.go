package streamentry_test

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/streamentry"
)

func batch(t testing.TB, codec streamentry.Codec, messages ...string) streamentry.Entry {
	t.Helper()
	var list [][]byte
	for _, m := range messages {
		list = append(list, []byte(m))
	}
	b, err := streamentry.AppendBatch(nil, codec, list...)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func TestEveryCodecGivesItsMessagesBackAndNoticesDamage(t *testing.T) {
	want := []string{"one", "", strings.Repeat("three", 50_000)}
	for codec := range streamentry.Zstd + 1 {
		e := batch(t, codec, want...)
		got, err := e.Expand()
		if err != nil || !slices.EqualFunc(got, want, func(a []byte, b string) bool { return string(a) == b }) {
			t.Errorf("codec %d: got %.60q, %v", codec, got, err)
		}
		e[11] ^= 0x7f
		if got, err := e.Expand(); err == nil {
			t.Errorf("codec %d, damaged: got %.60q", codec, got)
		}
	}
}

func TestCutFindsTheEndOfAnEntryAndRefusesAShortOne(t *testing.T) {
	for _, e := range []streamentry.Entry{streamentry.AppendMessage(nil, []byte("abc")), batch(t, streamentry.Gzip, "a", "b")} {
		got, rest, ok := streamentry.Cut(append(slices.Clone(e), "next"...))
		if !ok || !slices.Equal(got, e) || string(rest) != "next" {
			t.Errorf("Cut(%x) = %x, %q, %v", e, got, rest, ok)
		}
		for size := range len(e) {
			if _, _, ok := streamentry.Cut(e[:size]); ok {
				t.Errorf("Cut accepts %d bytes of %x", size, e)
			}
		}
	}
}

func TestABatchThatCannotBeExpandedSaysWhy(t *testing.T) {
	edit := func(change func(e []byte)) streamentry.Entry {
		e := batch(t, streamentry.Gzip, "a", strings.Repeat("b", 1000))
		change(e)
		return e
	}
	for want, e := range map[string]streamentry.Entry{
		"above the limit of 33554432": edit(func(e []byte) { binary.BigEndian.PutUint32(e[3:], streamentry.MaxExpanded+1) }),
		"past the 10 bytes":           edit(func(e []byte) { binary.BigEndian.PutUint32(e[3:], 10) }),
		"unknown compression 7":       edit(func(e []byte) { e[0] = 0xf0 }),
		"fewer messages":              edit(func(e []byte) { e[2] = 4 }),
	} {
		if _, err := e.Expand(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func FuzzEntry(f *testing.F) {
	f.Add(streamentry.AppendMessage(nil, []byte("plain")))
	for codec := range streamentry.Zstd + 1 {
		f.Add([]byte(batch(f, codec, "a", fmt.Sprintf("%0200d", 7))))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		e, rest, ok := streamentry.Cut(b)
		if ok && len(e)+len(rest) != len(b) {
			t.Fatal("Cut lost bytes")
		}
		if !ok || !e.Batch() {
			return
		}
		messages, err := e.Expand()
		if (err == nil) != (len(messages) == e.Records()) && e.Records() > 0 || len(slices.Concat(messages...)) > streamentry.MaxExpanded {
			t.Fatalf("%d messages for %d records: %v", len(messages), e.Records(), err)
		}
	})
}
