package mgmt_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"time"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"

	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/mgmt"
	"github.com/warrenmq/warren/test/brokertest"
	"github.com/warrenmq/warren/test/bubble"
)

// api is a node's HTTP side, as one user sees it.
type api struct {
	*brokertest.Node
	t              testing.TB
	server         *mgmt.Server
	base, metrics  string
	user, password string
	header         http.Header
	client         *http.Client
}

func start(t testing.TB, options ...brokertest.Option) *api {
	t.Helper()
	return serve(t, brokertest.Start(t, options...))
}

// serve gives a running node its HTTP side.
func serve(t testing.TB, n *brokertest.Node) *api {
	t.Helper()
	s := settings.Default()
	s.DataDir, s.Clock = n.DataDir, n.Clock
	s.HTTP.Plain, s.Metrics.Plain = []string{"127.0.0.1:0"}, []string{"127.0.0.1:0"}
	for _, option := range n.Options {
		option(&s)
	}
	bubble.Connect(t, &s)
	dial := func(ctx context.Context, _, address string) (net.Conn, error) {
		return bubble.SocketsOf(t).Dial(ctx, address)
	}
	server, err := mgmt.Start(&s, n.Broker.Admin())
	brokertest.Must(t, err)
	a := &api{Node: n, t: t, server: server, user: "guest", password: "guest", client: &http.Client{Transport: &http.Transport{DialContext: dial}}}
	t.Cleanup(func() {
		a.client.CloseIdleConnections()
		brokertest.Must(t, server.Close())
	})
	for _, l := range n.Broker.Admin().Health().Listeners {
		switch address := fmt.Sprintf("http://%s:%d", l.Address, l.Port); l.Protocol {
		case "http":
			a.base = address + s.HTTPPathPrefix
		case "http/prometheus":
			a.metrics = address
		}
	}
	return a
}

// as returns the API as another user sees it. With no name, it sends no credentials.
func (a *api) as(user, password string) *api {
	other := *a
	other.user, other.password = user, password
	return &other
}

// with returns the API with one more header on each request.
func (a *api) with(name, value string) *api {
	other := *a
	other.header = http.Header{name: {value}}
	for name, values := range a.header {
		other.header[name] = values
	}
	return &other
}

// addUser creates a user whose password is their name, with all permissions on some vhosts.
func (a *api) addUser(name, tags string, vhosts ...string) *api {
	a.t.Helper()
	a.want(201, "PUT users/"+name, fmt.Sprintf(`{"password":%q,"tags":%q}`, name, tags))
	for _, vhost := range vhosts {
		a.want(201, "PUT permissions/"+url.PathEscape(vhost)+"/"+name, `{"configure":".*","write":".*","read":".*"}`)
	}
	return a.as(name, name)
}

func (a *api) hole() *rabbithole.Client {
	client, err := rabbithole.NewClient(a.base, a.user, a.password)
	brokertest.Must(a.t, err)
	return client
}

type reply struct {
	t      testing.TB
	status int
	header http.Header
	body   string
}

// do sends a request such as "PUT queues/%2F/q", with the body if there is one.
func (a *api) do(request string, body ...string) reply {
	a.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	return a.fetch(method, a.base+"/api/"+path, strings.Join(body, ""))
}

func (a *api) fetch(method, address, body string) reply {
	a.t.Helper()
	r, err := http.NewRequest(method, address, strings.NewReader(body))
	brokertest.Must(a.t, err)
	for name, values := range a.header {
		r.Header.Set(name, values[0])
	}
	if a.user != "" {
		r.SetBasicAuth(a.user, a.password)
	}
	response, err := a.client.Do(r)
	brokertest.Must(a.t, err)
	text, err := io.ReadAll(response.Body)
	brokertest.Must(a.t, err)
	brokertest.Must(a.t, response.Body.Close())
	return reply{a.t, response.StatusCode, response.Header, string(text)}
}

func (a *api) want(status int, request string, body ...string) reply {
	a.t.Helper()
	r := a.do(request, body...)
	if r.status != status {
		a.t.Fatalf("%s as %q: got %d %.400s, want %d", request, a.user, r.status, r.body, status)
	}
	return r
}

func (a *api) get(path string) reply {
	a.t.Helper()
	return a.want(200, "GET "+path)
}

// await repeats a GET until the JSON at a path is as wanted.
func (a *api) await(request, path, want string) {
	a.t.Helper()
	brokertest.Eventually(a.t, fmt.Sprintf("%s: %s = %s", request, path, want), func() bool { return a.do("GET "+request).at(path) == want })
}

// tick moves the clock to the next sample, and waits until that has been taken.
func (a *api) tick() {
	a.t.Helper()
	a.Clock.Advance(5 * time.Second)
	want := strconv.FormatInt(a.Clock.Now().UnixMilli(), 10)
	a.await("nodes/"+a.Broker.Admin().NodeName(), "sampled_at", want)
}

func (r reply) json() (value any) {
	r.t.Helper()
	decoder := json.NewDecoder(strings.NewReader(r.body))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil {
		r.t.Fatalf("%v in %d %q", err, r.status, r.body)
	}
	return value
}

// at returns the JSON at a dotted path, in which * is every item of a list, or "absent".
func (r reply) at(path string) string {
	r.t.Helper()
	value, found := descend(r.json(), strings.FieldsFunc(path, func(c rune) bool { return c == '.' }))
	if !found {
		return "absent"
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	brokertest.Must(r.t, encoder.Encode(value))
	return strings.TrimSpace(text.String())
}

func descend(value any, path []string) (any, bool) {
	if len(path) == 0 {
		return value, true
	}
	switch value := value.(type) {
	case map[string]any:
		if item, found := value[path[0]]; found {
			return descend(item, path[1:])
		}
	case []any:
		if i, err := strconv.Atoi(path[0]); err == nil && i < len(value) {
			return descend(value[i], path[1:])
		} else if path[0] == "*" {
			all := []any{}
			for _, item := range value {
				found, _ := descend(item, path[1:])
				all = append(all, found)
			}
			return all, true
		}
	}
	return nil, false
}

// has takes paths, each followed by the JSON that should be there.
func (r reply) has(pathsAndValues ...string) reply {
	r.t.Helper()
	for i := 0; i < len(pathsAndValues); i += 2 {
		if got := r.at(pathsAndValues[i]); got != pathsAndValues[i+1] {
			r.t.Fatalf("%q is %s, want %s, in %.600s", pathsAndValues[i], got, pathsAndValues[i+1], r.body)
		}
	}
	return r
}

func (r reply) says(text string) reply {
	r.t.Helper()
	if !strings.Contains(r.body, text) {
		r.t.Fatalf("no %q in %.600s", text, r.body)
	}
	return r
}

// must fails the test on an error, and otherwise returns the value: must(f())(t).
func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		brokertest.Must(t, err)
		return value
	}
}

const (
	quorum  = `{"durable":true,"arguments":{"x-queue-type":"quorum"}}`
	peekAll = `{"count":100,"ackmode":"ack_requeue_true","encoding":"auto"}`
)

func publishing(key, payload string) string {
	return fmt.Sprintf(`{"properties":{},"routing_key":%q,"payload":%q,"payload_encoding":"string"}`, key, payload)
}
