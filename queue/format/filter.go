package format

import "github.com/warrenmq/warren/queue/message"

// filterHeader is the header in which an AMQP publisher gives a filter value.
const filterHeader = "x-stream-filter-value"

// UnknownFilterValue stands for a value that another broker has not handed over. Every
// filter picks such a message. No publisher's value is mistaken for it, as it is not UTF-8.
const UnknownFilterValue = "\xff"

// Filter picks messages by their exact filter value. A nil Filter picks all.
type Filter struct {
	values     map[string]struct{}
	unfiltered bool
}

// NewFilter picks messages with one of the values and, if asked, those with none.
func NewFilter(values []string, matchUnfiltered bool) *Filter {
	f := &Filter{values: make(map[string]struct{}, len(values)), unfiltered: matchUnfiltered}
	for _, value := range values {
		f.values[value] = struct{}{}
	}
	return f
}

// Picks reports whether a message with that value, empty for none, is wanted.
func (f *Filter) Picks(value []byte) bool {
	if f == nil || string(value) == UnknownFilterValue {
		return true
	} else if len(value) == 0 {
		return f.unfiltered
	}
	_, wanted := f.values[string(value)]
	return wanted
}

// PicksAny reports whether a decoded chunk holds any message that is wanted.
func (f *Filter) PicksAny(m *message.Message) bool {
	if f == nil {
		return true
	}
	if m.Format != message.StreamEntries {
		value, _ := headersOf(m).Get(filterHeader)
		if _, isText := value.Text(); !isText {
			return f.unfiltered
		}
		return f.Picks(value.Data())
	}
	chunk, err := m.NativeChunk()
	return err == nil && chunk.AnyFilterValue(f.Picks)
}
