package mgmt_test

import (
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/test/brokertest"
)

func TestQuotasBoundWhatIsCreatedByAnyRoute(t *testing.T) {
	a := start(t, func(s *settings.Settings) {
		s.Quotas = settings.Quotas{VHosts: 2, Queues: 2, Exchanges: 15, HTTPBodyBytes: 500, DisabledTypes: []string{"stream", "x-local-random"}}
	})
	brokertest.WantCode(t, a.TryDeclare("log", brokertest.Stream()), 406)
	a.want(400, "PUT exchanges/%2F/near", `{"type":"x-local-random"}`).says("'x-local-random' is disabled")

	a.Declare("a")
	a.Declare("b", brokertest.Classic())
	brokertest.WantCode(t, a.TryDeclare("c"), 406)
	a.want(400, "POST definitions", `{"queues":[{"name":"c","vhost":"/"}]}`).says("queue limit in cluster (2)")
	a.Declare("a")
	a.want(204, "DELETE queues/%2F/b")
	a.Declare("c")

	a.want(201, "PUT vhosts/second")
	a.want(400, "PUT vhosts/third").says("vhost limit in cluster (2)")
	// Each virtual host has seven exchanges of its own.
	a.want(201, "PUT exchanges/%2F/x", `{"type":"fanout"}`)
	a.want(400, "PUT exchanges/%2F/y", `{"type":"fanout"}`).says("exchange limit in cluster (15)")
	a.want(413, "POST exchanges/%2F/x/publish", publishing("", strings.Repeat("m", 500)))
}

func TestChannelQuotaCountsAllOfANodesConnections(t *testing.T) {
	n := brokertest.Start(t, func(s *settings.Settings) { s.Quotas.Channels = 2 })
	first, second := n.Dial(), n.Dial()
	must(first.Channel())(t)
	closing := must(second.Channel())(t)
	_, err := n.Dial().Channel()
	brokertest.WantCode(t, err, 530)

	brokertest.Must(t, closing.Close())
	must(first.Channel())(t)
	brokertest.Must(t, first.Close())
	must(second.Channel())(t)
	must(second.Channel())(t)
}

func TestAChannelHasNoMoreConsumersThanItsQuota(t *testing.T) {
	n := brokertest.Start(t, func(s *settings.Settings) { s.Quotas.ChannelConsumers = 1 })
	n.Declare("q")
	ch := n.Channel()
	must(ch.Consume("q", "first", false, false, false, false, nil))(t)
	brokertest.Must(t, ch.Cancel("first", false))
	must(ch.Consume("q", "second", false, false, false, false, nil))(t)

	_, err := ch.Consume("q", "third", false, false, false, false, nil)

	brokertest.WantCode(t, err, 530)
}
