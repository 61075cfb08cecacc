package peer

// Callers describes the nodes that have a connection open to this one, whether
// or not it dials them. Addr is the address that each advertises.
func (m *Mesh) Callers() []Info {
	m.mu.Lock()
	defer m.mu.Unlock()
	var callers []Info
	for key, c := range m.inbound {
		if key.class == Control {
			callers = append(callers, Info{Name: key.name, Addr: c.remote.advertise, Cluster: c.remoteCluster()})
		}
	}
	return callers
}
