package main

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/queue/format"
	"github.com/warrenmq/warren/queue/wire"
	"github.com/warrenmq/warren/test/brokertest"
)

func withStreamPort(s *settings.Settings) { s.Stream.Plain = []string{"127.0.0.1:0"} }

// A tap sees each request before it is passed on, and again once it is answered. If it
// returns an error, the request or its answer is lost.
type tap func(r *http.Request, answered bool) error

func passAll(*http.Request, bool) error { return nil }

func replaceBody(r *http.Response, body []byte) error {
	old := r.Body
	r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
	r.Header.Del("Content-Length")
	return old.Close()
}

// proxyTo returns an address that leads to a management API, with the same login. edit, unless
// nil, can change each answer.
func proxyTo(t *testing.T, api string, see tap, edit func(*http.Response) error) string {
	u, err := url.Parse(api)
	brokertest.Must(t, err)
	proxy := &httputil.ReverseProxy{
		Rewrite:      func(r *httputil.ProxyRequest) { r.SetURL(u); r.Out.Header.Del("Accept-Encoding") },
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
		ModifyResponse: func(r *http.Response) error {
			if err := see(r.Request, true); err != nil || edit == nil {
				return err
			}
			return edit(r)
		},
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		if messages, _ := format.CheckExportBatch(body); messages > 0 { // Anything else has none.
			r.Header.Set(batchHeader, "true")
		}
		if r.Body = io.NopCloser(bytes.NewReader(body)); err == nil {
			err = see(r, false)
		}
		if err != nil {
			proxy.ErrorHandler(w, r, err)
		} else {
			proxy.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return strings.Replace(server.URL, "//", "//"+u.User.String()+"@", 1)
}

// behind returns the node behind a proxy.
func (m managed) behind(see tap) managed {
	m.api = proxyTo(m.t, m.api, see, nil)
	return m
}

// batchHeader is how a proxy marks a batch that has messages. An empty one only asks.
const batchHeader = "X-Carries-Messages"

func carriesMessages(r *http.Request) bool { return r.Header.Get(batchHeader) != "" }

// watched returns the node behind a proxy that calls after once Warren has stored the nth
// batch of messages. If that returns an error, the answer is lost.
func (m managed) watched(nth int32, after func() error) managed {
	var batchs atomic.Int32
	return m.behind(func(r *http.Request, answered bool) error {
		if answered && carriesMessages(r) && batchs.Add(1) == nth {
			return after()
		}
		return nil
	})
}

// browse returns all that a queue or stream has ready.
func (m managed) browse(vhost, name string) (all []admin.Browsed) {
	m.t.Helper()
	for query := (admin.BrowseQuery{States: wire.Ready, Limit: 1000, Truncate: 100}); ; {
		page, err := m.Admin().Browse(m.t.Context(), admin.Actor{Local: true}, admin.Ref{VHost: vhost, Name: name}, query)
		brokertest.Must(m.t, err)
		if all, query.From = append(all, page.Items...), page.Next; !page.More {
			return all
		}
	}
}

func (m managed) bodies(name string) []string { return bodiesOf(m.browse("/", name)) }

func bodiesOf(messages []admin.Browsed) (bodies []string) {
	for _, message := range messages {
		bodies = append(bodies, string(message.Body))
	}
	return bodies
}

// wantAll requires each of the bodies and no other, and a flag on every repeat.
func wantAll(t *testing.T, messages []admin.Browsed, bodies []string) {
	t.Helper()
	seen := map[string]bool{}
	for _, message := range messages {
		if seen[string(message.Body)] && !message.Redelivered {
			t.Fatalf("%s is a repeat, and has no flag", message.Body)
		}
		seen[string(message.Body)] = true
	}
	for _, body := range bodies {
		if !seen[body] || len(seen) != len(bodies) {
			t.Fatalf("%d of %d messages arrived; %s did: %t", len(seen), len(bodies), body, seen[body])
		}
	}
}

func wantFresh(t *testing.T, deliveries []amqp.Delivery) {
	t.Helper()
	for _, d := range deliveries {
		if d.Redelivered {
			t.Fatalf("%.20s was given back to the source", d.Body)
		}
	}
}
