package shard

// Members returns the names of the nodes that host a shard, or nil if it is unknown.
func (m *Manager) Members(id ID) []string { return m.members(id) }
