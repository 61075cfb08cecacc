// Package mgmt serves a node's HTTP API, its web UI and its Prometheus metrics.
// It exists for cmd/warren, and sees the broker only as an admin.Service.
//
// Every API request takes one path: find the route, identify the caller, check
// the caller's tags and virtual host, wait for a slot, run the handler. Nothing
// of a request's body is read before the caller is known, except at login.
//
// A Server owns its listeners and the table of browser sign-ins.
package mgmt

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/mgmt/internal/prom"
)

const (
	maxConnections = 4096
	maxHeaderBytes = 64 << 10
	headerTimeout  = 10 * time.Second
	idleTimeout    = 2 * time.Minute
	// transferTimeout bounds the reading of a request, and the writing of its reply.
	transferTimeout = 2 * time.Minute
	shutdownGrace   = 2 * time.Second

	maxRequests      = 128
	maxHeavyRequests = 4
)

// Server is the running HTTP side of a node.
type Server struct {
	settings *settings.Settings
	service  admin.Service
	routes   []route
	signIns  *signIns
	origins  *http.CrossOriginProtection
	// slots and heavySlots bound the handlers that run at once.
	slots, heavySlots chan struct{}

	// stopOpening ends a wait for room for the local socket, after which servers does not change.
	stopOpening func()

	cancel  context.CancelFunc
	servers []*http.Server
	serving sync.WaitGroup
}

// Start opens the HTTP and metrics listeners that the settings name, and the
// data directory's socket.
func Start(s *settings.Settings, service admin.Service) (*Server, error) {
	ctx, cancel := context.WithCancel(context.Background())
	server := &Server{
		settings: s, service: service, routes: allRoutes(), cancel: cancel, stopOpening: func() {},
		signIns:    &signIns{clock: s.Clock, byID: map[string]*signIn{}},
		origins:    http.NewCrossOriginProtection(),
		slots:      make(chan struct{}, maxRequests),
		heavySlots: make(chan struct{}, maxHeavyRequests),
	}
	err := server.listen(ctx, s.HTTP, "http", "https", http.HandlerFunc(server.servePublic))
	if err == nil {
		metrics := prom.Handler(service.Metrics, s.MetricsPath, s.MetricsPerObject)
		err = server.listen(ctx, s.Metrics, "http/prometheus", "https/prometheus", metrics)
	}
	if err != nil {
		return nil, errors.Join(err, server.Close())
	}
	if s.OpenListener != nil {
		return server, nil // The node is on a network of its own, which the machine's commands cannot reach.
	}
	server.listenLocally(ctx)
	return server, nil
}

func (s *Server) listen(ctx context.Context, addresses settings.Listeners, plain, secure string, handler http.Handler) error {
	listeners, err := s.settings.Listen(plain, addresses)
	for _, l := range listeners {
		protocol := plain
		if l.Secure {
			protocol = secure
		}
		s.service.AddListener(admin.ListenerAt(protocol, l.Addr(), l.Secure))
		s.serve(ctx, &limitedListener{Listener: l, limit: maxConnections, node: s.settings}, handler)
	}
	return err
}

func (s *Server) serve(ctx context.Context, l *limitedListener, handler http.Handler) {
	server := &http.Server{
		Handler:           handler,
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: headerTimeout,
		ReadTimeout:       transferTimeout,
		WriteTimeout:      transferTimeout,
		IdleTimeout:       idleTimeout,
		MaxHeaderBytes:    maxHeaderBytes,
		ErrorLog:          slog.NewLogLogger(s.settings.Logger.Handler(), slog.LevelWarn),
		ConnState:         l.noteState,
	}
	s.servers = append(s.servers, server)
	s.serving.Go(func() {
		if err := server.Serve(l); !errors.Is(err, http.ErrServerClosed) {
			s.settings.Logger.Error("An HTTP listener stopped", "address", l.Addr(), "error", err)
		}
	})
}

// Close stops the listeners, giving requests in progress a moment to finish.
func (s *Server) Close() error {
	s.stopOpening()
	ctx, cancel := context.WithTimeout(context.Background(), shutdownGrace)
	defer cancel()
	var failures []error
	for _, server := range s.servers {
		if server.Shutdown(ctx) != nil {
			failures = append(failures, server.Close())
		}
	}
	s.cancel()
	s.serving.Wait()
	return errors.Join(failures...)
}

// prefix is "" or a path that starts with a slash and does not end with one.
func (s *Server) prefix() string {
	return strings.TrimSuffix("/"+strings.Trim(s.settings.HTTPPathPrefix, "/"), "/")
}

func (s *Server) servePublic(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Content-Security-Policy", contentSecurityPolicy)
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")

	c := &call{Server: s, w: w, r: r}
	path, ours := strings.CutPrefix(rawPath(r), s.prefix())
	route, api := strings.CutPrefix(path, "/api/")
	switch {
	case ours && path == "":
		http.Redirect(w, r, s.prefix()+"/", http.StatusFound)
	case ours && api:
		c.dispatch(route)
	case !ours || !serveUI(w, r, path):
		c.fail(admin.ErrNotFound)
	}
}

func (s *Server) serveLocal(w http.ResponseWriter, r *http.Request, admitted bool) {
	c := &call{Server: s, w: w, r: r, local: true}
	if !admitted {
		c.fail(errWrongPassword())
		return
	}
	c.dispatch(strings.TrimPrefix(rawPath(r), "/api/"))
}

// rawPath returns the path as the client sent it. URL.EscapedPath would encode
// it afresh if it held one character that should have been escaped, and so turn
// each %2F into a separator.
func rawPath(r *http.Request) string {
	if r.URL.RawPath != "" {
		return r.URL.RawPath
	}
	return r.URL.EscapedPath()
}
