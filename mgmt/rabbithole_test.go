//nolint:bodyclose // changed closes each body, which the linter cannot see.
package mgmt_test

import (
	"errors"
	"net/http"
	"net/url"
	"reflect"
	"strings"
	"testing"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/test/brokertest"
)

// changed checks the status of one of rabbit-hole's writes: changed(t, 201)(c.PutX()).
func changed(t *testing.T, status int) func(*http.Response, error) http.Header {
	return func(response *http.Response, err error) http.Header {
		t.Helper()
		brokertest.Must(t, err)
		brokertest.Must(t, response.Body.Close())
		if response.StatusCode != status {
			t.Fatalf("got %d, want %d", response.StatusCode, status)
		}
		return response.Header
	}
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Fatalf("got %+v, want %+v", got, want)
	}
}

func wantGone[T any](t *testing.T, read func() (T, error)) {
	t.Helper()
	_, err := read()
	if response, ok := errors.AsType[rabbithole.ErrorResponse](err); !ok || response.StatusCode != 404 {
		t.Fatalf("got %v, want a 404", err)
	}
}

func TestRabbitHoleReadsBackTheAccessThatItWrites(t *testing.T) {
	c := start(t).hole()
	changed(t, 201)(c.PutVhost("a/b", rabbithole.VhostSettings{Description: "shop", Tags: []string{"eu", "live"}, DefaultQueueType: "quorum"}))
	vhost := must(c.GetVhost("a/b"))(t)
	equal(t, []any{vhost.Description, vhost.Tags, vhost.DefaultQueueType, vhost.Tracing}, []any{"shop", rabbithole.VhostTags{"eu", "live"}, "quorum", false})
	equal(t, must(c.GetPermissionsIn("a/b", "guest"))(t).Configure, ".*")
	equal(t, len(must(c.ListVhosts())(t)), 2)

	changed(t, 201)(c.PutUser("zoë", rabbithole.UserSettings{Password: "pw", Tags: []string{"management", "custom"}}))
	changed(t, 204)(c.PutUser("zoë", rabbithole.UserSettings{
		PasswordHash: rabbithole.Base64EncodedSaltedPasswordHashSHA512("pässword"), HashingAlgorithm: rabbithole.HashingAlgorithmSHA512, Tags: []string{"management"},
	}))
	equal(t, must(c.ListUsersWithoutPermissions())(t)[0].Name, "zoë")
	zoe := must(rabbithole.NewClient(c.Endpoint, "zoë", "pässword"))(t)
	equal(t, must(zoe.Whoami())(t).Tags, rabbithole.UserTags{"management"})

	changed(t, 201)(c.UpdatePermissionsIn("a/b", "zoë", rabbithole.Permissions{Configure: `^(?!amq\.).*`, Write: "w", Read: ""}))
	equal(t, must(c.ListPermissionsOf("zoë"))(t), []rabbithole.PermissionInfo{{User: "zoë", Vhost: "a/b", Configure: `^(?!amq\.).*`, Write: "w"}})
	changed(t, 201)(c.UpdateTopicPermissionsIn("a/b", "zoë", rabbithole.TopicPermissions{Exchange: "amq.topic", Write: "^a", Read: "^b"}))
	equal(t, must(c.GetTopicPermissionsIn("a/b", "zoë"))(t)[0].Write, "^a")
	changed(t, 204)(c.DeleteTopicPermissionsIn("a/b", "zoë", "amq.topic"))
	wantGone(t, func() (any, error) { return c.GetTopicPermissionsIn("a/b", "zoë") })

	changed(t, 204)(c.PutVhostLimits("a/b", rabbithole.VhostLimitsValues{"max-queues": 1}))
	equal(t, must(c.GetVhostLimits("a/b"))(t)[0].Value["max-queues"], 1)
	changed(t, 204)(c.DeleteVhostLimits("a/b", rabbithole.VhostLimits{"max-queues"}))
	equal(t, len(must(c.GetAllVhostLimits())(t)), 0)
	changed(t, 204)(c.PutUserLimits("zoë", rabbithole.UserLimitsValues{"max-channels": 3}))
	equal(t, must(c.GetUserLimits("zoë"))(t)[0].Value["max-channels"], 3)

	changed(t, 204)(c.ClearPermissionsIn("a/b", "zoë"))
	changed(t, 404)(c.ClearPermissionsIn("a/b", "zoë"))
	changed(t, 204)(c.DeleteUser("zoë"))
	wantGone(t, func() (any, error) { return c.GetUser("zoë") })
	changed(t, 204)(c.DeleteVhost("a/b"))
	wantGone(t, func() (any, error) { return c.GetVhost("a/b") })
}

func TestRabbitHoleReadsBackTheTopologyThatItWrites(t *testing.T) {
	c := start(t).hole()
	arguments := map[string]any{"x-queue-type": "quorum", "x-max-length": 5.0}
	changed(t, 201)(c.DeclareQueue("/", "orders", rabbithole.QueueSettings{Durable: true, Arguments: arguments}))
	changed(t, 204)(c.DeclareQueue("/", "orders", rabbithole.QueueSettings{Durable: true, Arguments: arguments}))
	changed(t, 201)(c.DeclareExchange("/", "shop", rabbithole.ExchangeSettings{Type: "topic", Durable: true}))
	binding := rabbithole.BindingInfo{Source: "shop", Destination: "orders", DestinationType: "queue", RoutingKey: "order.# ~/", Arguments: map[string]any{"a": "b"}}
	location := changed(t, 201)(c.DeclareBinding("/", binding)).Get("Location")
	binding.PropertiesKey = must(url.QueryUnescape(location[strings.LastIndex(location, "/")+1:]))(t)
	binding.Vhost = "/"
	equal(t, must(c.ListQueueBindingsBetween("/", "shop", "orders"))(t), []rabbithole.BindingInfo{binding})
	equal(t, len(must(c.ListQueueBindings("/", "orders"))(t)), 2)
	equal(t, len(must(c.ListBindings())(t)), 2)

	result := must(c.PublishToExchange("/", "shop", rabbithole.PublishOptions{RoutingKey: "order.# ~/", Payload: "x", PayloadEncoding: "string", Properties: map[string]any{"priority": 1}}))(t)
	equal(t, result.Routed, true)
	policy := rabbithole.Policy{Vhost: "/", Name: "p", Pattern: "^ord", ApplyTo: "queues", Priority: 2, Definition: map[string]any{"message-ttl": 60000.0}}
	changed(t, 201)(c.PutPolicy("/", "p", policy))
	equal(t, *must(c.GetPolicy("/", "p"))(t), policy)
	changed(t, 201)(c.PutOperatorPolicy("/", "o", rabbithole.OperatorPolicy{Pattern: ".", ApplyTo: "queues", Definition: map[string]any{"max-length": 3}}))
	equal(t, must(c.ListRuntimeParametersFor("operator_policy"))(t)[0].Name, "o")
	q := must(c.GetQueue("/", "orders"))(t)
	equal(t, []any{q.Arguments, q.Type, q.Policy, q.Messages, q.MessageStats.Publish, q.Leader, q.Status}, []any{arguments, "quorum", "p", 1, int64(1), "warren", "running"})
	equal(t, must(c.PagedListQueuesWithParameters(url.Values{"page": {"1"}}))(t).TotalCount, 1)
	equal(t, must(c.GetExchange("/", "shop"))(t).Type, "topic")
	equal(t, len(must(c.ListExchanges())(t)), 8)

	changed(t, 201)(c.PutGlobalParameter("g", map[string]any{"k": 1}))
	equal(t, must(c.GetGlobalParameter("g"))(t).Value, any(map[string]any{"k": 1.0}))
	changed(t, 204)(c.SetClusterName(rabbithole.ClusterName{Name: "shop"}))
	equal(t, must(c.GetClusterName())(t).Name, "shop")
	exported := must(c.ListDefinitions())(t)
	equal(t, (*exported.Queues)[0].Name, "orders")

	changed(t, 204)(c.PurgeQueue("/", "orders"))
	equal(t, must(c.GetQueue("/", "orders"))(t).Messages, 0)
	changed(t, 204)(c.DeleteBinding("/", binding))
	changed(t, 404)(c.DeleteBinding("/", binding))
	changed(t, 204)(c.DeletePolicy("/", "p"))
	changed(t, 204)(c.DeleteExchange("/", "shop"))
	changed(t, 204)(c.DeleteQueue("/", "orders"))
	wantGone(t, func() (any, error) { return c.GetQueue("/", "orders") })
	wantGone(t, func() (any, error) { return c.GetExchange("/", "shop") })
	wantGone(t, func() (any, error) { return c.GetPolicy("/", "p") })
}

func TestRabbitHoleSeesClientsAndClosesThem(t *testing.T) {
	a := start(t)
	c := a.hole()
	conn := must(amqp.DialConfig(a.URL(), amqp.Config{Properties: amqp.Table{"connection_name": "worker"}}))(t)
	closed := conn.NotifyClose(make(chan *amqp.Error, 1))
	ch := must(conn.Channel())(t)
	brokertest.Must(t, ch.Qos(7, 0, false))
	must(ch.QueueDeclare("mine", false, false, true, false, nil))(t)
	must(ch.Consume("mine", "tag", false, true, false, false, nil))(t)

	seen := must(c.ListConnections())(t)[0]
	equal(t, []any{seen.ClientProperties["connection_name"], seen.User, seen.Channels, seen.Name}, []any{"worker", "guest", 1, conn.LocalAddr().String() + " -> " + conn.RemoteAddr().String()})
	equal(t, must(c.GetConnection(seen.Name))(t).PeerPort, seen.PeerPort)
	equal(t, len(must(c.ListConnectionsOfUser("guest"))(t)), 1)
	equal(t, len(must(c.ListVhostConnections("/"))(t)), 1)
	equal(t, must(c.GetChannel(seen.Name+" (1)"))(t).PrefetchCount, 7)
	equal(t, must(c.ListChannels())(t)[0].ConsumerCount, 1)
	equal(t, must(c.ListConsumersIn("/"))(t)[0].Queue.Name, "mine")
	equal(t, must(c.GetQueue("/", "mine"))(t).ExclusiveConsumerTag, "tag")
	overview := must(c.Overview())(t)
	equal(t, overview.ObjectTotals, rabbithole.ObjectTotals{Consumers: 1, Queues: 1, Exchanges: 7, Connections: 1, Channels: 1})
	equal(t, overview.RabbitMQVersion, "4.3.0")
	node := must(c.GetNode(overview.Node))(t)
	equal(t, node.IsRunning && node.MemUsed > 0 && node.MemLimit > node.MemUsed && node.DiskFree > 0, true)
	equal(t, len(must(c.ListNodes())(t)), 1)
	equal(t, must(c.ListFeatureFlags())(t)[3].Name, "stream_queue")

	a.with("X-Reason", "maintenance").want(204, "DELETE connections/"+url.PathEscape(seen.Name))
	a.want(404, "GET queues/%2F/mine")
	reason := brokertest.Receive(t, closed)
	equal(t, []any{reason.Code, reason.Reason}, []any{320, "CONNECTION_FORCED - maintenance"})
	changed(t, 404)(c.CloseConnection(seen.Name))
}

func TestRabbitHoleRunsTheHealthChecks(t *testing.T) {
	a := start(t)
	c := a.hole()
	port := uint(must(amqp.ParseURI(a.URL()))(t).Port)
	equal(t, must(c.HealthCheckAlarms())(t).Status, "ok")
	equal(t, must(c.HealthCheckLocalAlarms())(t).Status, "ok")
	equal(t, must(c.HealthCheckVirtualHosts())(t).Status, "ok")
	equal(t, must(c.HealthCheckNodeIsQuorumCritical())(t).Status, "ok")
	equal(t, must(c.HealthCheckCertificateExpiration(1, rabbithole.MONTHS))(t).Status, "ok")
	equal(t, must(c.HealthCheckPortListener(port))(t).Port, port)
	equal(t, must(c.HealthCheckPortListener(1))(t).Missing, 1)
	equal(t, must(c.HealthCheckProtocolListener(rabbithole.AMQP091))(t).Status, "ok")
	equal(t, must(c.HealthCheckProtocolListener(rabbithole.MQTT))(t).Missing, "mqtt")
}
