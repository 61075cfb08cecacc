package core_test

import (
	"strings"
	"testing"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/refusal"
	"github.com/warrenmq/warren/queue/wire"
)

// startWithStream returns guest's session on a node that has an empty stream called "events".
func startWithStream(t *testing.T) (*core.Core, *core.Session) {
	t.Helper()
	c := startNode(t).Core
	session, err := c.RequestSession(auth.StoredUser(c.State(), "guest"), "/")
	must(t, err)
	_, err = session.CreateStream(t.Context(), "events", nil)
	must(t, err)
	return c, session
}

func TestWriterMayStoreAnOffsetThatOnlyAReaderMayQuery(t *testing.T) {
	c, guest := startWithStream(t)
	_, err := c.Commit(t.Context(), &topology.PutUser{Name: "writer"},
		&topology.SetPermission{Permission: topology.Permission{User: "writer", VHost: "/", Write: ".*"}})
	must(t, err)
	writer, err := c.RequestSession(auth.StoredUser(c.State(), "writer"), "/")
	must(t, err)

	if _, found, err := guest.QueryOffset(t.Context(), "events", "audit"); found || err != nil {
		t.Fatalf("before any was stored: found %v, %v", found, err)
	}
	stored := make(chan error, 1)
	must(t, writer.StoreOffset("events", "audit", 7, func(err error) { stored <- err }))
	must(t, <-stored)
	if offset, found, err := guest.QueryOffset(t.Context(), "events", "audit"); offset != 7 || !found {
		t.Errorf("got %d, found %v, %v", offset, found, err)
	}

	if _, _, err := writer.QueryOffset(t.Context(), "events", "audit"); refusal.KindOf(err) != refusal.Forbidden {
		t.Errorf("a writer's query: %v", err)
	}
	if err := writer.DeleteStream(t.Context(), "events"); refusal.KindOf(err) != refusal.Forbidden {
		t.Errorf("a writer's deletion: %v", err)
	}
	if err := guest.StoreOffset("events", strings.Repeat("n", 256), 7, nil); refusal.KindOf(err) != refusal.Invalid {
		t.Errorf("a long name: %v", err)
	}
}

func TestStandbyReaderIsElectedReadsAndHearsOfTheDeletion(t *testing.T) {
	_, s := startWithStream(t)
	stream, err := s.Stream("events", core.Read)
	must(t, err)
	news := make(chan string, 8)
	attach := func(name string) *core.Attachment {
		return s.Attach(stream, core.AttachOptions{
			Election: "audit",
			OnActive: func(active bool) { news <- name + map[bool]string{true: " starts", false: " stops"}[active] },
			OnLost:   func() { news <- name + " is lost" },
		})
	}
	hear := func(want string) {
		t.Helper()
		if got := <-news; got != want {
			t.Fatalf("heard %q, want %q", got, want)
		}
	}
	first, standby := attach("first"), attach("standby")
	hear("first starts")
	first.Close()
	hear("standby starts")

	for range 3 {
		_, err := s.Publish(t.Context(), "", "events", amqp.Properties{}, []byte("event"))
		must(t, err)
	}
	offset, err := standby.Seek(t.Context(), wire.Start{From: wire.FromLast})
	must(t, err)
	reader := standby.Open(offset)
	defer reader.Close()
	chunks, err := reader.Read(t.Context())
	if err != nil || offset != 2 || len(chunks) != 1 || chunks[0].Seq != 2 {
		t.Fatalf("from offset %d: %v, %v", offset, chunks, err)
	}

	must(t, s.DeleteStream(t.Context(), "events"))
	hear("standby is lost")
}
