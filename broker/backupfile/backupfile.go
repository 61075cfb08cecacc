// Package backupfile is the format of a backup.
//
//	file:  "WARRENBK" | version u32 | frame...
//	frame: kind u8 | length u32 | payload | checksum u32
//
//	definitions   taken at (varint, Unix ms) | JSON           first, and once
//	queue         vhost | name | delay queue u8 | paused u8   names the queue of the batches that follow
//	export batch  messages, in the format of package queue
//	failure       why the broker gave up                      in place of the end
//	end           messages (varint)                           last
//
// Integers of fixed size are little-endian. A checksum is the CRC-32C of every byte
// before it but for earlier checksums, so no frame can be lost, moved or repeated.
//
// Invariant: a Reader returns io.EOF only at the end of a whole file, and holds one
// frame at a time.
package backupfile

import (
	"encoding/binary"
	"hash/crc32"
	"io"
	"time"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/queue/format"
)

const (
	magic   = "WARRENBK"
	version = 1

	frameHeaderSize = 5
	// maxFrame is above the largest message that a node can be set to take.
	maxFrame = 544 << 20
)

// The kinds of frame. The numbers are stored: only add to them.
const (
	kindDefinitions = iota + 1
	kindQueue
	kindExportBatch
	kindFailure
	kindEnd
)

// Queue names a queue or, with DelayQueue, a delayed exchange.
type Queue struct {
	VHost, Name        string
	DelayQueue, Paused bool
}

type checksum uint32

func (c *checksum) add(b []byte) {
	*c = checksum(crc32.Update(uint32(*c), crc32.MakeTable(crc32.Castagnoli), b))
}

// Writer writes a backup. After an error, every call returns it.
type Writer struct {
	out      io.Writer
	sum      checksum
	messages int64
	err      error
}

// NewWriter starts a file with its definitions.
func NewWriter(out io.Writer, taken time.Time, definitions []byte) *Writer {
	w := &Writer{out: out}
	head := binary.LittleEndian.AppendUint32([]byte(magic), version)
	w.sum.add(head)
	w.write(head)
	_ = w.frame(kindDefinitions, append(codec.AppendInt(nil, taken.UnixMilli()), definitions...)) // The next call returns it.
	return w
}

func (w *Writer) write(b []byte) {
	if w.err == nil {
		_, w.err = w.out.Write(b)
	}
}

func (w *Writer) frame(kind byte, payload []byte) error {
	for _, part := range [][]byte{binary.LittleEndian.AppendUint32([]byte{kind}, uint32(len(payload))), payload} {
		w.sum.add(part)
		w.write(part)
	}
	w.write(binary.LittleEndian.AppendUint32(nil, uint32(w.sum)))
	return w.err
}

// Queue says which queue the next export batches belong to. A queue may come more than once.
func (w *Writer) Queue(q Queue) error {
	b := codec.AppendBytes(codec.AppendBytes(nil, q.VHost), q.Name)
	return w.frame(kindQueue, codec.AppendBool(codec.AppendBool(b, q.DelayQueue), q.Paused))
}

// ExportBatch adds messages, having checked that a restore would take them.
func (w *Writer) ExportBatch(batch []byte) error {
	count, err := format.CheckExportBatch(batch)
	if err != nil {
		return err
	}
	w.messages += count
	return w.frame(kindExportBatch, batch)
}

// End ends the file: whole, or with the reason why it is not.
func (w *Writer) End(failure error) error {
	if failure != nil {
		return w.frame(kindFailure, []byte(failure.Error()))
	}
	return w.frame(kindEnd, codec.AppendInt(nil, w.messages))
}
