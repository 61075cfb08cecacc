package format

import (
	"errors"

	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

// CheckExportBatch returns how many messages an export batch holds, or why no queue would take it.
func CheckExportBatch(batch []byte) (messages int64, err error) {
	_, err = wire.ReadExportBatch(batch, Reader{}.WellFormed, func(s *wire.Exported, _ *message.Message) { messages += int64(s.Span) })
	return messages, err
}

// CheckHandover returns why bytes are not those of an ExportBatch, or nil.
func CheckHandover(batch []byte) error {
	l, err := wire.ReadExportBatch(batch, Reader{}.WellFormed, func(*wire.Exported, *message.Message) {})
	if err == nil && l.Handover == nil {
		return errors.New("it is from an older release, whose export batches take no notice of limits")
	}
	return err
}
