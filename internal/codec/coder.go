package codec

// Coder either writes or reads the fields that it is shown, so that a format is
// spelled out once and its two directions cannot drift apart. The zero Coder
// writes. While writing it never stores through the pointers that it is given,
// so they may lead into shared state.
//
// In is held by value so that a Coder on the stack decodes without allocating.
type Coder struct {
	Out     []byte // What has been written.
	In      Reader // What is left to read, and the first failure.
	reading bool

	source  *source  // Set if it reads a stream.
	capture *Capture // Set if it drafts for one.
}

// Decoder returns a Coder that reads from b, which it does not copy.
func Decoder(b []byte) *Coder { return &Coder{In: NewReader(b), reading: true} }

// Encode returns what code writes.
func Encode(code func(*Coder)) []byte {
	var c Coder
	code(&c)
	return c.Out
}

// Reading reports whether c reads rather than writes.
func (c *Coder) Reading() bool { return c.reading }

// Failed reports whether a read has failed. Writing never does.
func (c *Coder) Failed() bool { return c.In.err != nil }

// Require fails a read whose values contradict each other.
func (c *Coder) Require(holds bool) {
	if c.reading && !holds {
		c.In.Fail(ErrMalformed)
	}
}

type unsigned interface {
	~uint8 | ~uint16 | ~uint32 | ~uint64
}

// Uints codes each value as an unsigned varint.
func Uints[T unsigned](c *Coder, values ...*T) {
	for _, v := range values {
		if c.reading {
			c.fill()
			*v = T(c.In.Uint())
		} else {
			c.Out = AppendUint(c.Out, uint64(*v))
		}
	}
}

// Ints codes each value as a signed varint, even if its type is unsigned.
func Ints[T ~int | ~int64 | unsigned](c *Coder, values ...*T) {
	for _, v := range values {
		if c.reading {
			c.fill()
			*v = T(c.In.Int())
		} else {
			c.Out = AppendInt(c.Out, int64(*v))
		}
	}
}

// Bools codes each value as one byte.
func (c *Coder) Bools(values ...*bool) {
	for _, v := range values {
		if c.reading {
			c.fill()
			*v = c.In.Bool()
		} else {
			c.Out = AppendBool(c.Out, *v)
		}
	}
}

// Present codes whether an optional part follows, and returns whether it does.
func (c *Coder) Present(is bool) bool {
	c.Bools(&is)
	return is
}

// Texts codes each string as its length and its bytes.
func (c *Coder) Texts(values ...*string) {
	for _, v := range values {
		if c.reading {
			*v = string(c.readBytes())
		} else {
			c.Out = AppendBytes(c.Out, *v)
		}
	}
}

// Strings codes a list of strings. An empty list is read as nil.
func (c *Coder) Strings(list *[]string) {
	if c.reading {
		*list = nil
		c.ReadEach(func() { *list = append(*list, string(c.readBytes())) })
	} else {
		c.Out = AppendStrings(c.Out, *list)
	}
}

// Bytes codes a length and the bytes. It reads into a copy, so the result
// outlives the input, and reads no bytes as nil.
func (c *Coder) Bytes(v *[]byte) {
	if c.reading {
		*v = append([]byte(nil), c.readBytes()...)
	} else {
		c.Out = AppendBytes(c.Out, *v)
	}
}

// WriteCount starts a list whose items the caller writes.
func (c *Coder) WriteCount(items int) { c.Out = AppendUint(c.Out, uint64(items)) }

// ReadEach reads a count, and calls read so many times or until it has failed.
func (c *Coder) ReadEach(read func()) {
	for left := c.readCount(); left > 0 && !c.Failed(); left-- {
		c.fill()
		read()
	}
}

// List codes a count and then each item. When reading, each is given a zero item.
func List[S ~[]T, T any](c *Coder, list *S, each func(*T)) {
	switch {
	case !c.reading:
		c.WriteCount(len(*list))
	case c.source == nil:
		*list = make(S, c.In.Count())
	default:
		*list = nil
		c.ReadEach(func() {
			*list = append(*list, *new(T))
			each(&(*list)[len(*list)-1])
		})
		return
	}
	for i := range *list {
		if c.Failed() {
			*list = (*list)[:i]
			return
		}
		each(&(*list)[i])
	}
}

// Pointers is List for a slice of pointers. It allocates the items when reading.
func Pointers[S ~[]*T, T any](c *Coder, list *S, each func(*T)) {
	List(c, list, func(item **T) {
		if c.reading {
			*item = new(T)
		}
		each(*item)
	})
}
