package codec_test

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/codec"
)

func TestAStreamDecoderReadsFieldsOfAnyLengthAcrossItsWindow(t *testing.T) {
	var want []string
	for length := 0; length < 300_000; length = length*3/2 + 1 {
		want = append(want, strings.Repeat(string(rune('a'+length%26)), length))
	}
	data := append(codec.AppendStrings(nil, want), "the rest"...)
	c := codec.StreamDecoder(bytes.NewReader(data))
	var got []string
	c.Strings(&got)
	if rest, err := io.ReadAll(c.Rest()); err != nil || c.Failed() || !slices.Equal(got, want) || string(rest) != "the rest" {
		t.Fatalf("read %d of %d strings and then %q: %v, %v", len(got), len(want), rest, c.In.Err(), err)
	}
}

func TestAStreamDecoderBelievesNoCount(t *testing.T) {
	for _, read := range []func(*codec.Coder){
		func(c *codec.Coder) { c.Bytes(new([]byte)) },
		func(c *codec.Coder) { codec.List(c, new([]uint64), func(n *uint64) { codec.Uints(c, n) }) },
	} {
		c := codec.StreamDecoder(bytes.NewReader(codec.AppendUints(nil, 1<<63, 1, 2)))
		if read(c); !errors.Is(c.In.Err(), codec.ErrMalformed) {
			t.Fatalf("got %v", c.In.Err())
		}
	}
}
