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

// open lists the records, with "!" and the reason for each unreadable one.
func open(o *streamentry.Opener, e streamentry.Entry) (records []string) {
	o.Each(e, func(message []byte, err error) bool {
		if err != nil {
			message = []byte("!" + err.Error())
		}
		records = append(records, string(message))
		return true
	})
	return records
}

func TestEveryCodecGivesItsMessagesBackAlsoAfterADamagedBatch(t *testing.T) {
	var o streamentry.Opener
	want := []string{"one", "", strings.Repeat("three", 50_000)}
	for codec := range streamentry.Zstd + 1 {
		e := batch(t, codec, want...)
		damaged := slices.Clone(e)
		damaged[11] ^= 0x7f
		for range 2 {
			if got := open(&o, e); !slices.Equal(got, want) {
				t.Errorf("codec %d: got %.60q", codec, got)
			}
			if got := open(&o, damaged); len(got) != 3 || !strings.HasPrefix(got[2], "!") {
				t.Errorf("codec %d, damaged: got %.60q", codec, got)
			}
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

func TestUnreadableRecordsKeepTheirPlaces(t *testing.T) {
	edit := func(change func(e []byte)) streamentry.Entry {
		e := batch(t, streamentry.Gzip, "a", strings.Repeat("b", 1000))
		change(e)
		return e
	}
	for want, e := range map[string]streamentry.Entry{
		"above the limit of 67108864": edit(func(e []byte) { binary.BigEndian.PutUint32(e[3:], streamentry.MaxExpanded+1) }),
		"past the 10 bytes":           edit(func(e []byte) { binary.BigEndian.PutUint32(e[3:], 10) }),
		"unknown compression 7":       edit(func(e []byte) { e[0] = 0xf0 }),
		"fewer messages":              edit(func(e []byte) { e[2] = 4 }),
	} {
		got := open(new(streamentry.Opener), e)
		if len(got) != e.Records() || !strings.Contains(got[len(got)-1], want) {
			t.Errorf("want %d records ending in %q, got %.80q", e.Records(), want, got)
		}
	}
}

func FuzzEntry(f *testing.F) {
	f.Add(streamentry.AppendMessage(nil, []byte("plain")))
	for codec := range streamentry.Zstd + 1 {
		f.Add([]byte(batch(f, codec, "a", fmt.Sprintf("%0200d", 7))))
	}
	var o streamentry.Opener
	f.Fuzz(func(t *testing.T, b []byte) {
		e, rest, ok := streamentry.Cut(b)
		if !ok {
			return
		}
		visits, size := 0, 0
		o.Each(e, func(message []byte, _ error) bool {
			visits, size = visits+1, size+len(message)
			return true
		})
		if len(e)+len(rest) != len(b) || visits != e.Records() || size > max(len(e), streamentry.MaxExpanded) {
			t.Fatalf("%d visits and %d bytes for %d records", visits, size, e.Records())
		}
	})
}
