package clients

import (
	"context"
	"errors"
	"net"
	"sync"
	"time"

	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/internal/settings"
)

// Handler is a protocol's side of a socket, from before its client has logged in.
type Handler interface {
	// Serve returns when the socket is closed.
	Serve()
	Close(why error)
}

// Acceptor owns a node's listeners, and runs a Handler for each socket that they accept.
type Acceptor struct {
	settings *settings.Settings
	life     context.Context
	end      context.CancelFunc
	running  sync.WaitGroup
}

// NewAcceptor returns an Acceptor without listeners.
func NewAcceptor(s *settings.Settings) *Acceptor {
	a := &Acceptor{settings: s}
	a.life, a.end = context.WithCancel(context.Background())
	return a
}

// Life returns a context that ends when the node begins to close its clients.
func (a *Acceptor) Life() context.Context { return a.life }

// Go runs work that Close waits for. It should end with Life.
func (a *Acceptor) Go(work func()) { a.running.Go(work) }

// Accept takes sockets from l in the background, until Close closes it.
func (a *Acceptor) Accept(l net.Listener, open func(*Socket) Handler) {
	a.running.Go(func() {
		<-a.life.Done()
		_ = l.Close() // A listener holds nothing that could be lost.
	})
	a.running.Go(func() {
		const firstPause, longestPause = 5 * time.Millisecond, time.Second
		for pause := firstPause; ; {
			conn, err := l.Accept()
			switch {
			case errors.Is(err, net.ErrClosed):
				return
			case err != nil:
				// The system, or a program that embeds the node, is most likely out of descriptors.
				a.settings.Logger.Warn("Cannot accept a connection", "address", l.Addr().String(), "error", err)
				clock.Sleep(a.life, pause)
				pause = min(2*pause, longestPause)
			case a.settings.AdmitSocket(conn):
				pause = firstPause
				a.running.Go(func() { a.serve(open(newSocket(conn))) })
			}
		}
	})
}

func (a *Acceptor) serve(h Handler) {
	defer a.settings.Budget.Sockets().Release()
	defer context.AfterFunc(a.life, func() { h.Close(Disconnect("broker forced connection closure with reason 'shutdown'")) })()
	h.Serve()
}

// Close stops listening, closes every client, and waits for their handlers.
func (a *Acceptor) Close() {
	a.end()
	a.running.Wait()
}
