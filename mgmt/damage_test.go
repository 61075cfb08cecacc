package mgmt_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/test/brokertest"
)

func TestLossToDamageFailsTheHealthCheckUntilAnAdministratorAcknowledgesIt(t *testing.T) {
	a := start(t, func(s *settings.Settings) { s.Storage.MemoryBytes = 64 << 10 })
	a.Declare("orders", brokertest.Classic())
	a.PublishConfirmed("orders", strings.Repeat("x", 200<<10))
	a.PublishConfirmed("orders", "sound")
	a.get("health/checks/damage")
	files, err := filepath.Glob(filepath.Join(a.DataDir, "queues", "classic", "lanes", "*.lane"))
	brokertest.Must(t, err)
	brokertest.Must(t, os.Truncate(files[0], 1000))

	a.get("queues/%2F/orders/messages").says("sound") // Browsing meets the damage.
	a.want(503, "GET health/checks/damage").says("queue 'orders' in vhost '/' lost 1 messages")
	a.get("damage").has("losses.0.name", `"orders"`, "losses.0.messages", "1")
	a.scrape("/metrics").hasLines("warren_damage_queues 1", `warren_damage_lost_messages{queue="orders",vhost="/"} 1`)

	outsider := a.addUser("outsider", "management")
	outsider.get("damage").has("losses", "[]")
	outsider.want(401, "DELETE damage/losses")
	a.want(204, "DELETE damage/losses")
	a.get("health/checks/damage")
	a.scrape("/metrics").hasLines("warren_damage_queues 0")
}
