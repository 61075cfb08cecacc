// Package codec holds the primitives of Warren's own binary formats: varints
// and length-prefixed bytes. Decoding never allocates what the input only claims.
package codec

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// ErrMalformed means that the input ended early or holds an impossible value.
var ErrMalformed = errors.New("malformed data")

// NewerError refuses data that a later release wrote.
type NewerError struct {
	What        string
	Found, Know uint64
}

func (e *NewerError) Error() string {
	return fmt.Sprintf("%s has format version %d, newer than the %d this release reads: upgrade Warren", e.What, e.Found, e.Know)
}

// AppendUint appends an unsigned varint.
func AppendUint(b []byte, v uint64) []byte { return binary.AppendUvarint(b, v) }

// AppendUints appends an unsigned varint for each value.
func AppendUints(b []byte, values ...uint64) []byte {
	for _, v := range values {
		b = AppendUint(b, v)
	}
	return b
}

// AppendInt appends a signed varint.
func AppendInt(b []byte, v int64) []byte { return binary.AppendVarint(b, v) }

// AppendBool appends one byte, 0 or 1.
func AppendBool(b []byte, v bool) []byte {
	if v {
		return append(b, 1)
	}
	return append(b, 0)
}

// AppendBytes appends a length and the bytes.
func AppendBytes[T ~string | ~[]byte](b []byte, v T) []byte {
	return append(AppendUint(b, uint64(len(v))), v...)
}

// AppendStrings appends a count and each string.
func AppendStrings(b []byte, list []string) []byte {
	b = AppendUint(b, uint64(len(list)))
	for _, s := range list {
		b = AppendBytes(b, s)
	}
	return b
}

// Reader decodes what the Append functions wrote. After the first failure every
// read returns a zero value, so a caller checks Err once, at the end.
type Reader struct {
	rest []byte
	err  error
}

// NewReader reads from b, which it does not copy.
func NewReader(b []byte) Reader { return Reader{rest: b} }

// Err returns the first failure.
func (r *Reader) Err() error { return r.err }

// Fail records err, unless an earlier failure stands, and ends the input.
func (r *Reader) Fail(err error) {
	if r.err == nil {
		r.err = err
	}
	r.rest = nil
}

// Len returns how many bytes are unread.
func (r *Reader) Len() int { return len(r.rest) }

// Rest consumes and returns all unread bytes.
func (r *Reader) Rest() []byte { return r.Take(uint64(len(r.rest))) }

// Take consumes n bytes and returns them without copying.
func (r *Reader) Take(n uint64) []byte {
	if n > uint64(len(r.rest)) {
		r.Fail(ErrMalformed)
		return nil
	}
	b := r.rest[:n:n]
	r.rest = r.rest[n:]
	return b
}

// Byte reads one byte.
func (r *Reader) Byte() byte {
	if len(r.rest) == 0 {
		r.Fail(ErrMalformed)
		return 0
	}
	v := r.rest[0]
	r.rest = r.rest[1:]
	return v
}

// Bool reads what AppendBool wrote.
func (r *Reader) Bool() bool { return r.Byte() != 0 }

// Uint reads an unsigned varint.
func (r *Reader) Uint() uint64 {
	v, n := binary.Uvarint(r.rest)
	if n <= 0 {
		r.Fail(ErrMalformed)
		return 0
	}
	r.rest = r.rest[n:]
	return v
}

// Int reads a signed varint.
func (r *Reader) Int() int64 {
	v := r.Uint()
	return int64(v>>1) ^ -int64(v&1)
}

// Count reads the length of a list whose items take at least a byte each, so
// the result is safe to allocate and to loop over.
func (r *Reader) Count() int {
	n := r.Uint()
	if n > uint64(len(r.rest)) {
		r.Fail(ErrMalformed)
		return 0
	}
	return int(n)
}

// Bytes reads what AppendBytes wrote, without copying.
func (r *Reader) Bytes() []byte { return r.Take(r.Uint()) }

// Text reads what AppendBytes wrote, as a string.
func (r *Reader) Text() string { return string(r.Bytes()) }

// Strings reads what AppendStrings wrote.
func (r *Reader) Strings() []string {
	var list []string
	for range r.Count() {
		list = append(list, r.Text())
	}
	return list
}

// Version reads a format version, and fails on 0 or on one above newest.
func (r *Reader) Version(what string, newest uint64) uint64 {
	v := r.Uint()
	if v > newest {
		r.Fail(&NewerError{What: what, Found: v, Know: newest})
	} else if v == 0 {
		r.Fail(ErrMalformed)
	}
	return v
}
