package access_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/test/brokertest"
)

func write(t *testing.T, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	brokertest.Must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func loading(path string) brokertest.Option {
	return brokertest.With(func(s *settings.Settings) { s.DefinitionsPath = path })
}

func wantNoGuest(t *testing.T, b *brokertest.Node) {
	t.Helper()
	if guest, err := b.Admin().User("guest"); err == nil {
		t.Fatalf("there is a user %s", guest.Name)
	}
}

func TestDefinitionsWithUsersReplaceGuestButNotAConfiguredUser(t *testing.T) {
	path := write(t, t.TempDir(), "shop.json", shop)
	b := brokertest.Start(t, loading(path))
	asAnn(t, b)
	wantNoGuest(t, b)

	b = brokertest.Start(t, loading(path), brokertest.With(func(s *settings.Settings) { s.FirstBoot.User, s.FirstBoot.Password = "root", "pw" }))
	brokertest.Must(t, errorOf(dial(t, b, "root", "pw", "/")))
}

func TestDefinitionsWithoutUsersLockNobodyOut(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "1.json", `{"queues": [{"name": "q", "vhost": "/", "arguments": {"x-queue-type": "quorum"}}]}`)
	write(t, dir, "2.json", `{"bindings": [{"source": "amq.fanout", "vhost": "/", "destination": "q", "destination_type": "queue"}]}`)
	write(t, dir, "notes.txt", "not definitions")
	b := brokertest.Start(t, loading(dir))
	b.Publish("amq.fanout", "", amqp.Publishing{Body: []byte("kept")})
	b.Restart()
	b.WantMessages("q", "kept")
}

func TestBadDefinitionsStopTheStartAndLeaveTheFirstBootToCome(t *testing.T) {
	dir := t.TempDir()
	b := brokertest.New(t, loading(write(t, dir, "d.json", `{"queues": [{"name": "q", "vhost": "nowhere"}]}`)))
	if text := fmt.Sprint(b.TryStart()); !strings.Contains(text, "d.json") || !strings.Contains(text, "vhost nowhere not found") {
		t.Fatalf("the start gave %s", text)
	}
	write(t, dir, "d.json", shop)
	b.Restart()
	asAnn(t, b)
	wantNoGuest(t, b)
}

func TestUnchangedDefinitionsCanBeSkipped(t *testing.T) {
	dir, file := t.TempDir(), `{"queues": [{"name": "q", "vhost": "/"}]}`
	b := brokertest.Start(t, loading(write(t, dir, "d.json", file)), brokertest.With(func(s *settings.Settings) { s.SkipUnchangedDefinitions = true }))
	brokertest.Must(t, errorOf(b.Channel().QueueDelete("q", false, false, false)))
	b.Restart()
	wantRefusal(t, errorOf(b.Channel().QueueDeclarePassive("q", false, false, false, false, nil)), amqp.NotFound, "NOT_FOUND - no ")
	write(t, dir, "d.json", file+"\n")
	b.Restart()
	b.WantEmpty("q")
}

func TestDeletedGuestStaysDeleted(t *testing.T) {
	b := brokertest.Start(t)
	brokertest.Must(t, b.Admin().DeleteUsers(t.Context(), "guest"))
	b.Restart()
	wantNoGuest(t, b)
}
