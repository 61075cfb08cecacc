package message

import (
	"iter"
	"slices"

	"github.com/warrenmq/warren/internal/codec"
)

// AnnotationKind says what an annotation's value holds.
type AnnotationKind uint64

// The kinds of annotation. The numbers are stored: only add to them.
//
// These two stand for headers that have yet to be written, which is left to whoever takes
// the message out of an outbox or the parking: see format.Render. Ready messages never have them.
const (
	// Died holds an encoded Death.
	Died AnnotationKind = iota + 1
	// DelayServed says that the message has waited for its Delay. It has no value.
	DelayServed
)

// Annotations is what the broker has noted on a message, oldest first. It stays encoded, so
// a copy of the message keeps the kinds that this release does not know.
//
//	annotation: kind varint | value length+bytes
type Annotations []byte

// With returns the annotations and one more. It leaves a, which may be borrowed, as it is.
func (a Annotations) With(kind AnnotationKind, value []byte) Annotations {
	const usualOverhead = 4
	b := slices.Grow(slices.Clip(a), usualOverhead+len(value))
	return codec.AppendBytes(codec.AppendUint(b, uint64(kind)), value)
}

// All yields each annotation, up to the first that is malformed.
func (a Annotations) All() iter.Seq2[AnnotationKind, []byte] {
	return func(yield func(AnnotationKind, []byte) bool) {
		for in := codec.NewReader(a); in.Len() > 0; {
			kind, value := AnnotationKind(in.Uint()), in.Bytes()
			if in.Err() != nil || !yield(kind, value) {
				return
			}
		}
	}
}
