package topology

import (
	"bytes"
	"maps"
	"slices"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/internal/codec"
)

// coder either writes or reads the fields that it is shown, so that each format
// is spelled out once and the two directions cannot drift apart. While writing it
// only reads through the pointers, which may lead into a shared State.
type coder struct {
	out []byte
	in  *codec.Reader // Nil while writing.
}

func number[T ~int | ~int64 | ~uint8 | ~uint16 | ~uint32 | ~uint64](c *coder, v *T) {
	if c.in != nil {
		*v = T(c.in.Int())
	} else {
		c.out = codec.AppendInt(c.out, int64(*v))
	}
}

func (c *coder) flags(values ...*bool) {
	for _, v := range values {
		if c.in != nil {
			*v = c.in.Bool()
		} else {
			c.out = codec.AppendBool(c.out, *v)
		}
	}
}

func (c *coder) text(values ...*string) {
	for _, v := range values {
		if c.in != nil {
			*v = c.in.Text()
		} else {
			c.out = codec.AppendBytes(c.out, *v)
		}
	}
}

func (c *coder) texts(v *[]string) {
	if c.in != nil {
		*v = c.in.Strings()
	} else {
		c.out = codec.AppendStrings(c.out, *v)
	}
}

func (c *coder) bytes(v *[]byte) {
	if c.in != nil {
		*v = bytes.Clone(c.in.Bytes())
	} else {
		c.out = codec.AppendBytes(c.out, *v)
	}
}

func (c *coder) table(v *amqp.Table) {
	if c.in == nil {
		c.out = codec.AppendBytes(c.out, v.Append(nil))
		return
	}
	var err error
	if *v, err = amqp.DecodeTable(c.in.Bytes()); err != nil {
		c.in.Fail(codec.ErrMalformed)
	}
}

func (c *coder) limits(v *map[string]int64) {
	if c.in == nil {
		c.out = codec.AppendUint(c.out, uint64(len(*v)))
		for _, name := range slices.Sorted(maps.Keys(*v)) {
			c.out = codec.AppendInt(codec.AppendBytes(c.out, name), (*v)[name])
		}
		return
	}
	for range c.in.Count() {
		name := c.in.Text()
		*v = withLimit(*v, name, c.in.Int())
	}
}
