package settings

import (
	"crypto/tls"
	"fmt"
	"net"
	"slices"
)

// Listener is an open socket of one protocol.
type Listener struct {
	// Listener yields a *tls.Conn whose handshake has not run yet if Secure.
	net.Listener
	Secure bool
}

// Listen opens all of a protocol's addresses, or none. The protocol's name
// goes into errors and into the log.
func (s *Settings) Listen(protocol string, l Listeners) ([]Listener, error) {
	var config *tls.Config
	if len(l.Secure) > 0 {
		var err error
		if config, err = s.TLSConfig(l); err != nil {
			return nil, fmt.Errorf("%s listener: %w", protocol, err)
		}
	}
	var open []Listener
	for i, address := range slices.Concat(l.Plain, l.Secure) {
		socket, err := s.openListener(address)
		if err != nil {
			for _, other := range open {
				_ = other.Close()
			}
			return nil, fmt.Errorf("%s listener: %w", protocol, err)
		}
		// Testcontainers waits for these words of RabbitMQ's.
		if i < len(l.Plain) {
			open = append(open, Listener{Listener: socket})
			s.Logger.Info("started TCP listener on "+socket.Addr().String(), "protocol", protocol)
		} else {
			open = append(open, Listener{Listener: tls.NewListener(socket, config), Secure: true})
			s.Logger.Info("started TLS (SSL) listener on "+socket.Addr().String(), "protocol", protocol)
		}
	}
	return open, nil
}

func (s *Settings) openListener(address string) (net.Listener, error) {
	if s.OpenListener != nil {
		return s.OpenListener(address)
	}
	return net.Listen("tcp", address)
}
