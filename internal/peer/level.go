package peer

import (
	"fmt"

	"github.com/warrenmq/warren/internal/feature"
)

// RequireLevel parts from the peers that do not support a feature level, and refuses them
// from now on.
func (m *Mesh) RequireLevel(level feature.Level) {
	m.required.Store(uint64(level))
	for _, c := range m.liveConns() {
		if err := m.checkLevel(c.remote); err != nil {
			c.close(err)
		}
	}
}

func (m *Mesh) checkLevel(remote hello) error {
	if required := feature.Level(m.required.Load()); remote.level < required {
		return fmt.Errorf("the cluster is at feature level %d, and node %q supports only level %d: upgrade Warren on it",
			required, remote.name, remote.level)
	}
	return nil
}
