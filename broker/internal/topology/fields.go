package topology

import (
	"maps"
	"slices"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/internal/codec"
)

// The topology's formats store every number as a signed varint (codec.Ints).
// This file codes the two kinds of field that codec does not know.

func codeTable(c *codec.Coder, v *amqp.Table) {
	if !c.Reading() {
		c.Out = codec.AppendBytes(c.Out, v.Append(nil))
		return
	}
	var err error
	*v, err = amqp.DecodeTable(c.In.Bytes())
	c.Require(err == nil)
}

func codeLimits(c *codec.Coder, v *map[string]int64) {
	if !c.Reading() {
		c.Out = codec.AppendUint(c.Out, uint64(len(*v)))
		for _, name := range slices.Sorted(maps.Keys(*v)) {
			c.Out = codec.AppendInt(codec.AppendBytes(c.Out, name), (*v)[name])
		}
		return
	}
	for range c.In.Count() {
		name := c.In.Text()
		*v = withLimit(*v, name, c.In.Int())
	}
}
