//go:build !unix

package amqp091

import "net"

// writeWithoutWaiting leaves everything to the writer.
func writeWithoutWaiting(net.Conn, []byte) int { return 0 }
