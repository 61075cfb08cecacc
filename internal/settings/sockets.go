package settings

import "net"

// AdmitSocket counts a client's socket that has just been accepted, or closes it if the node has
// no room for another. The caller releases it from Budget.Sockets once it has been closed.
func (s *Settings) AdmitSocket(conn net.Conn) bool {
	sockets := s.Budget.Sockets()
	if sockets.Take() {
		return true
	}
	refused := s.Meter.RefusedSockets.Add(1)
	if sockets.WorthLogging() {
		s.Logger.Warn("Refusing clients: the limit on open files, or the node's memory, has room for no more sockets",
			"limit", sockets.Limit(), "listener", conn.LocalAddr().String(), "refused_so_far", refused)
	}
	_ = conn.Close() // Nothing has been said on it.
	return false
}
