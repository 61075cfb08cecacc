package streamwire

import (
	"hash/crc32"
	"maps"
	"testing"
)

func chunkOf(kind uint8, entries, trailer Frame) []byte {
	head := Frame{}.U8(ChunkMagic).U8(kind).U16(1).U32(1).U64(17).U64(1).U64(40).U32(crc32.ChecksumIEEE(entries)).Count(len(entries)).U64(0)
	return append(append(head, entries...), trailer...)
}

func (f Frame) tracking(kind uint8, name string, values ...uint64) Frame {
	f = append(f.U8(kind).U8(uint8(len(name))), name...)
	for _, value := range values {
		f = f.U64(value)
	}
	return f
}

func entryOf(data Frame) Frame { return append(Frame{}.Count(len(data)), data...) }

func storedOffsets(b []byte) (map[string]uint64, error) {
	chunk, err := (&Fields{Rest: b}).Chunk()
	if err != nil {
		return nil, err
	}
	offsets := map[string]uint64{}
	return offsets, chunk.StoredOffsets(func(name string, offset uint64) { offsets[name] = offset })
}

func TestStoredOffsetsAreFoundInEveryTypeOfChunk(t *testing.T) {
	change := Frame{}.tracking(trackingSequence, "publisher", 9).tracking(trackingOffset, "reader", 7)
	all := Frame{}.tracking(trackingSequence, "publisher", 30, 9).tracking(trackingOffset, "reader", 7)
	for _, chunk := range [][]byte{
		chunkOf(ChunkOfMessages, entryOf(Frame("message")), change),
		chunkOf(ChunkOfTracking, entryOf(change), nil),
		chunkOf(ChunkOfAllTracking, entryOf(all), nil),
	} {
		if got, err := storedOffsets(chunk); err != nil || !maps.Equal(got, map[string]uint64{"reader": 7}) {
			t.Errorf("a chunk of type %d has %v: %v", chunk[1], got, err)
		}
		if _, err := storedOffsets(chunk[:len(chunk)-1]); err == nil {
			t.Errorf("a chunk of type %d was read without its end", chunk[1])
		}
		chunk[ChunkHeaderSize+5]++
		if _, err := storedOffsets(chunk); err == nil {
			t.Errorf("a damaged chunk of type %d was read", chunk[1])
		}
	}
}
