package mgmt

import (
	"context"
	"net/http"

	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/internal/localapi"
)

// listenLocally opens the data directory's socket. A full disk must not keep the node from
// starting, so that it can be drained, and then the socket opens as soon as there is room.
func (s *Server) listenLocally(ctx context.Context) {
	open := func() error { return s.settings.FS.Guard(func() error { return s.openSocket(ctx) }) }
	waiting, stop := context.WithCancel(ctx)
	done := make(chan struct{})
	s.stopOpening = func() {
		stop()
		<-done
	}
	finish := func(err error) {
		if err != nil && waiting.Err() == nil {
			s.settings.Logger.Warn("Commands on this machine will need a password: the data directory's socket could not be opened", "error", err)
		}
		close(done)
	}
	if err := open(); !disk.IsFull(err) {
		finish(err)
		return
	}
	go func() {
		finish(disk.UntilRoom(waiting, s.settings.Logger, "the socket for commands without a password", open))
	}()
}

func (s *Server) openSocket(ctx context.Context) error {
	local, err := localapi.Listen(s.settings.DataDir)
	if err != nil {
		return err
	}
	limited := &limitedListener{Listener: local, limit: int64(s.settings.Budget.Sockets().Descriptors().Local)}
	s.serve(ctx, limited, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { s.serveLocal(w, r, local.Admits(r)) }))
	return nil
}
