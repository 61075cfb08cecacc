package native_test

import (
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/mgmt"
	"github.com/warrenmq/warren/test/brokertest"
)

// serveAPI returns what sends a request as a user whose password is its name.
func serveAPI(t *testing.T, b *brokertest.Node) func(user, method, path, body string, reply any) int {
	t.Helper()
	s := settings.Default()
	s.DataDir, s.HTTP.Plain, s.Metrics.Plain = t.TempDir(), []string{"127.0.0.1:0"}, nil
	server, err := mgmt.Start(&s, b.Broker.Admin())
	must(t, err)
	t.Cleanup(func() { must(t, server.Close()) })
	return func(user, method, path, body string, reply any) int {
		t.Helper()
		request, err := http.NewRequest(method, "http://"+addressOf(t, b, "http")+"/api/"+path, strings.NewReader(body))
		must(t, err)
		request.SetBasicAuth(user, user)
		request.Header.Set("Content-Type", "application/json")
		answer, err := http.DefaultClient.Do(request)
		must(t, err)
		defer func() { must(t, answer.Body.Close()) }()
		if reply != nil {
			must(t, json.NewDecoder(answer.Body).Decode(reply))
		}
		return answer.StatusCode
	}
}

func TestTheAPIListsAndClosesTheStreamClientsOfAnotherNode(t *testing.T) {
	t.Parallel()
	c := brokertest.StartCluster(t, 3, listening)
	call := serveAPI(t, c.Nodes[0])
	permit(t, c.Nodes[0], "app", "", "", "")
	r := opened(t, c.Nodes[1], "s")
	r.expect(ok, declarePublisher, uint8(2), "shop", "s")
	r.publish(2, 1, "a", "b", "c")
	r.expect(ok, subscribe, uint8(5), "s", absolute, uint64(1), uint16(0))

	var publishers []admin.StreamPublisher
	var consumers []admin.StreamConsumer
	var all, streams, others []admin.Connection
	call("guest", "GET", "stream/publishers/%2f/s", "", &publishers)
	call("guest", "GET", "stream/consumers", "", &consumers)
	call("guest", "GET", "connections", "", &all)
	call("guest", "GET", "stream/connections", "", &streams)
	call("app", "GET", "stream/connections", "", &others)
	same(t, "lengths", []int{len(publishers), len(consumers), len(all), len(streams), len(others)}, []int{1, 1, 1, 1, 0})
	p, s := publishers[0], consumers[0]
	same(t, "publisher", []any{p.ID, p.Reference, p.Confirmed, p.Connection.Node}, []any{2, "shop", uint64(3), "n1"})
	same(t, "consumer", []any{s.ID, s.Queue.Name, s.Offset, s.Lag, s.Status}, []any{5, "s", uint64(1), uint64(2), "up"})

	path := "stream/connections/%2f/" + url.PathEscape(all[0].Name)
	same(t, "statuses", []int{
		call("app", "GET", path, "", nil), call("app", "DELETE", path, "", nil), call("guest", "GET", path, "", nil),
		call("guest", "DELETE", path, "", nil), call("guest", "GET", path+"/consumers", "", nil),
	}, []int{404, 401, 200, 204, 404})
	same(t, "reason", r.wantClose(ok), "Closed via management plugin")
}

func TestTheAPIDeclaresAndDeletesASuperStream(t *testing.T) {
	t.Parallel()
	b := start(t)
	call := serveAPI(t, b)
	const path = "stream/super-streams/%2f/orders"
	put := func(body string) int { return call("guest", "PUT", path, body, nil) }
	same(t, "statuses", []int{put(`{}`), put(`{"partitions":1001}`), put(`{"partitions":2}`), put(`{"partitions":2}`), put(`{"binding-keys":"a,b"}`)},
		[]int{400, 400, 204, 204, 400})
	r := opened(t, b)
	same(t, "partitions", r.expect(ok, partitions, "orders"), encode(nil, []string{"orders-0", "orders-1"}))
	same(t, "route", r.expect(ok, route, "1", "orders"), encode(nil, []string{"orders-1"}))
	same(t, "statuses", []int{call("guest", "DELETE", path, "", nil), call("guest", "DELETE", path, "", nil)}, []int{204, 404})
}
