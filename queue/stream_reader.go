package queue

import (
	"github.com/warrenmq/warren/queue/internal/lane"
	"github.com/warrenmq/warren/queue/wire"
)

// StreamReader reads one replica's committed records, on any one goroutine and without
// holding up the machine. Its Floor is where retention had got to.
type StreamReader = lane.Reader

// OpenStream returns a reader that outlives the call. The status is NotFound if the
// stream was deleted, and Empty if this replica has yet to hear of it.
func (m *Machine) OpenStream(id wire.ID) (*StreamReader, wire.Status) {
	q := m.living(id)
	if _, buried := m.buried[id]; buried || q != nil && q.stream == nil {
		return nil, wire.NotFound
	} else if q == nil {
		return nil, wire.Empty
	}
	return q.stream.lane.NewReader(), wire.OK
}
