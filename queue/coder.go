package queue

import "github.com/warrenmq/warren/internal/codec"

// coder writes or reads a value through one description of its fields, so the
// two directions cannot drift apart. It reads if in is set.
type coder struct {
	out []byte
	in  *codec.Reader
}

func (c *coder) reading() bool { return c.in != nil }

func (c *coder) failed() bool { return c.in != nil && c.in.Err() != nil }

// require fails a read whose values contradict each other.
func (c *coder) require(holds bool) {
	if c.in != nil && !holds {
		c.in.Fail(codec.ErrMalformed)
	}
}

func codeUint[T ~uint8 | ~uint16 | ~uint32 | ~uint64](c *coder, values ...*T) {
	for _, v := range values {
		if c.reading() {
			*v = T(c.in.Uint())
		} else {
			c.out = codec.AppendUint(c.out, uint64(*v))
		}
	}
}

func codeInt[T ~int | ~int64](c *coder, values ...*T) {
	for _, v := range values {
		if c.reading() {
			*v = T(c.in.Int())
		} else {
			c.out = codec.AppendInt(c.out, int64(*v))
		}
	}
}

func (c *coder) bools(values ...*bool) {
	for _, v := range values {
		if c.reading() {
			*v = c.in.Bool()
		} else {
			c.out = codec.AppendBool(c.out, *v)
		}
	}
}

func (c *coder) texts(values ...*string) {
	for _, v := range values {
		if c.reading() {
			*v = c.in.Text()
		} else {
			c.out = codec.AppendBytes(c.out, *v)
		}
	}
}

// bytes reads into a copy, so the result outlives the input.
func (c *coder) bytes(v *[]byte) {
	if c.reading() {
		*v = append([]byte(nil), c.in.Bytes()...)
	} else {
		c.out = codec.AppendBytes(c.out, *v)
	}
}

// present codes whether an optional part follows.
func (c *coder) present(is bool) bool {
	c.bools(&is)
	return is
}

// codeList codes a slice. When reading, each starts from a zero item.
func codeList[S ~[]T, T any](c *coder, list *S, each func(*T)) {
	if c.reading() {
		*list = make(S, c.in.Count())
	} else {
		c.out = codec.AppendUint(c.out, uint64(len(*list)))
	}
	for i := range *list {
		if c.failed() {
			*list = (*list)[:i]
			return
		}
		each(&(*list)[i])
	}
}

// codePointers codes a slice of pointers, allocating the items when reading.
func codePointers[S ~[]*T, T any](c *coder, list *S, each func(*T)) {
	codeList(c, list, func(item **T) {
		if c.reading() {
			*item = new(T)
		}
		each(*item)
	})
}
