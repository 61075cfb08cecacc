package mgmt_test

import (
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
	"go.yaml.in/yaml/v3"

	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/test/brokertest"
	"github.com/warrenmq/warren/test/crashdisk"
)

func (a *api) scrape(path string) reply {
	a.t.Helper()
	r := a.as("", "").fetch("GET", a.metrics+path, "")
	if r.status != 200 || !strings.HasPrefix(r.header.Get("Content-Type"), "text/plain; version=0.0.4") {
		a.t.Fatalf("%s: %d %v", path, r.status, r.header)
	}
	return r
}

func (r reply) hasLines(lines ...string) {
	r.t.Helper()
	for _, line := range lines {
		if !strings.Contains(r.body, "\n"+line+"\n") {
			r.t.Errorf("no line %q", line)
		}
	}
}

func TestMetricsGoByRabbitMQsNames(t *testing.T) {
	a := start(t)
	a.Declare("q", brokertest.MaxLength(2))
	a.Declare("idle", brokertest.Classic())
	a.PublishConfirmed("q", "a", "b", "c")
	a.Publish("amq.direct", "nowhere", amqp.Publishing{Body: make([]byte, 500)})
	a.Get("q")
	a.await("queues/%2F/q", "messages", "1")
	a.tick()

	a.scrape("/metrics").says(`rabbitmq_endpoint="aggregated",rabbitmq_node="warren"} 1`).hasLines(
		"rabbitmq_queues 2", "rabbitmq_queue_messages_ready 1", "rabbitmq_connections 1", "rabbitmq_erlang_uptime_seconds 5",
		`rabbitmq_global_messages_received_total{protocol="amqp091"} 4`,
		`rabbitmq_global_messages_unroutable_dropped_total{protocol="amqp091"} 1`,
		`rabbitmq_global_messages_acknowledged_total{protocol="amqp091",queue_type="rabbit_quorum_queue"} 1`,
		`rabbitmq_global_messages_redelivered_total{protocol="amqp091",queue_type="rabbit_classic_queue"} 0`,
		`rabbitmq_message_size_bytes_bucket{protocol="amqp091",le="100"} 3`,
		"warren_queue_oldest_message_age_seconds 5", "warren_queue_messages_dropped_total 1",
	)
	a.scrape("/metrics/per-object").hasLines(`rabbitmq_queue_messages{queue="q",vhost="/"} 1`, `rabbitmq_queue_messages{queue="idle",vhost="/"} 0`)
	detailed := a.scrape("/metrics/detailed?family=queue_coarse_metrics&vhost=%2F")
	detailed.hasLines(`rabbitmq_detailed_queue_messages_ready{queue="q",vhost="/"} 1`)
	equal(t, strings.Contains(detailed.body, "queue_consumers"), false)
	equal(t, strings.Contains(a.scrape("/metrics/detailed?family=queue_coarse_metrics&vhost=other").body, "queue_messages"), false)

	// A counter that fell would read as a restart.
	a.want(204, "DELETE queues/%2F/q")
	a.scrape("/metrics").hasLines("warren_queue_messages_dropped_total 1", "rabbitmq_queue_messages 0")
}

func TestTotalsSayWhenAStalledShardIsMissingFromThem(t *testing.T) {
	t.Parallel()
	a := start(t, func(s *settings.Settings) { s.Storage.MemoryBytes = 64 << 10 })
	a.Declare("stalled", brokertest.Classic())
	// These do not fit in memory, so finding their age takes a read.
	a.PublishConfirmed("stalled", strings.Repeat("a", 1<<20))
	a.PublishConfirmed("stalled", strings.Repeat("b", 1<<20))
	a.Declare("healthy")
	a.PublishConfirmed("healthy", "c")
	resume := make(chan struct{})
	release := sync.OnceFunc(func() { close(resume) })
	defer release()
	a.Disk.Inject(func(op crashdisk.Op, _ string) error {
		if op == crashdisk.OpRead {
			<-resume
		}
		return nil
	})

	stalled := a.scrape("/metrics")
	stalled.hasLines("warren_shards_unread 1", "rabbitmq_queues 2", "rabbitmq_queue_messages_published_total 3")
	equal(t, strings.Contains(stalled.body, "\nrabbitmq_queue_messages_ready "), false)
	a.get("overview").has("uncounted_queues", "1", "queue_totals.messages", "1", "object_totals.queues", "2", "message_stats.publish", "3")
	a.get("vhosts").has("0.uncounted_queues", "1")

	release()
	a.scrape("/metrics").hasLines("warren_shards_unread 0", "rabbitmq_queue_messages_ready 3")
	a.get("overview").has("uncounted_queues", "absent", "queue_totals.messages", "3")
}

func TestAlertRulesAndTheManualNameOnlyMetricsThatExist(t *testing.T) {
	a := start(t)
	a.Declare("log", brokertest.Stream())
	ch := a.Channel()
	brokertest.Must(t, ch.Qos(1, 0, false))
	must(ch.Consume("log", "", false, false, false, false, amqp.Table{"x-stream-group": "g"}))(t)
	a.PublishConfirmed("log", "m")
	exposed := a.scrape("/metrics")
	metricName := regexp.MustCompile(`\b(rabbitmq|warren)_[a-z_]+[a-z]\b`)

	var file struct {
		Groups []struct {
			Rules []struct{ Alert, Expr string }
		}
	}
	brokertest.Must(t, yaml.Unmarshal(must(os.ReadFile("../docs/alerts.yml"))(t), &file))
	for _, rule := range file.Groups[0].Rules {
		for _, name := range metricName.FindAllString(rule.Expr, -1) {
			exposed.says("\n" + name)
		}
	}
	manual := string(must(os.ReadFile("../docs/monitoring.md"))(t))
	for _, name := range regexp.MustCompile(`# TYPE (warren_\w+)`).FindAllStringSubmatch(exposed.body, -1) {
		if !strings.Contains(manual, "`"+name[1]+"`") {
			t.Errorf("docs/monitoring.md does not explain %s", name[1])
		}
	}
}
