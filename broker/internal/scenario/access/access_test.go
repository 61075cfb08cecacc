package access_test

import (
	"errors"
	"fmt"
	"net"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/test/brokertest"
	"github.com/warrenmq/warren/test/bubble"
)

const shop = `{
	"users": [{"name": "ann", "password": "ann-secret", "tags": []}, {"name": "nopass", "password_hash": "", "tags": []}],
	"vhosts": [{"name": "shop"}],
	"permissions": [{"user": "ann", "vhost": "shop", "configure": "^(mine|blind)", "write": "^(mine|inbox|amq\\.topic)", "read": "^(?!inbox|other|blind)"}],
	"exchanges": [{"name": "inbox", "vhost": "shop"}, {"name": "other", "vhost": "shop"}],
	"queues": [{"name": "other", "vhost": "shop"}, {"name": "news", "vhost": "shop"}, {"name": "mine", "vhost": "shop"}]}`

func define(t *testing.T, b *brokertest.Node, file string) {
	t.Helper()
	_, err := b.Admin().Import(t.Context(), "", []byte(file), false)
	brokertest.Must(t, err)
}

func startShop(t *testing.T) *brokertest.Node {
	t.Helper()
	b := brokertest.Start(t)
	define(t, b, shop)
	return b
}

func dial(t *testing.T, b *brokertest.Node, user, password, vhost string) (*amqp.Connection, error) {
	t.Helper()
	conn, err := b.TryDial(amqp.Config{SASL: []amqp.Authentication{&amqp.PlainAuth{Username: user, Password: password}}, Vhost: vhost})
	if err == nil {
		t.Cleanup(func() { _ = conn.Close() })
	}
	return conn, err
}

func asAnn(t *testing.T, b *brokertest.Node) *amqp.Connection {
	t.Helper()
	conn, err := dial(t, b, "ann", "ann-secret", "shop")
	brokertest.Must(t, err)
	return conn
}

func open(t *testing.T, conn *amqp.Connection) *amqp.Channel {
	t.Helper()
	ch, err := conn.Channel()
	brokertest.Must(t, err)
	return ch
}

// publish returns the error that the publish closed its channel with, if any.
func publish(t *testing.T, ch *amqp.Channel, exchange, key string, headers amqp.Table) error {
	t.Helper()
	closed := ch.NotifyClose(make(chan *amqp.Error, 1))
	brokertest.Must(t, ch.Publish(exchange, key, false, false, amqp.Publishing{Headers: headers}))
	if ch.Qos(0, 0, false) == nil {
		return nil
	}
	return brokertest.Receive(t, closed)
}

func errorOf[T any](_ T, err error) error { return err }

func wantRefusal(t *testing.T, err error, code int, text string) {
	t.Helper()
	if refusal := brokertest.WantCode(t, err, code); !strings.Contains(refusal.Reason, text) {
		t.Fatalf("refused with %q, want %q", refusal.Reason, text)
	}
}

// wantLoginsRefused tries them side by side, as the broker keeps each waiting.
func wantLoginsRefused(t *testing.T, b *brokertest.Node, passwords map[string]string) {
	t.Helper()
	outcomes := make(chan error, len(passwords))
	for user, password := range passwords {
		go func() { outcomes <- errorOf(dial(t, b, user, password, "/")) }()
	}
	for range passwords {
		if err := brokertest.Receive(t, outcomes); !errors.Is(err, amqp.ErrCredentials) {
			t.Fatalf("got %v, want the credentials refused", err)
		}
	}
}

func TestFailedLoginsAreRefusedAndLoggedWithoutThePassword(t *testing.T) {
	b := startShop(t)
	wantLoginsRefused(t, b, map[string]string{"ann": "wrong-secret", "nobody": "ann-secret", "nopass": ""})
	if log := b.Log(); strings.Contains(log, "-secret") || !strings.Contains(log, "wrong password") || !strings.Contains(log, "no such user") {
		t.Fatal("the log lacks a reason, or shows a password")
	}
	wantRefusal(t, errorOf(dial(t, b, "ann", "ann-secret", "/")), amqp.NotAllowed, "access to vhost '/' refused for user 'ann'")
	wantRefusal(t, errorOf(dial(t, b, "ann", "ann-secret", "missing")), amqp.NotAllowed, "vhost missing not found")
}

func TestGuestLogsInOnlyFromLoopback(t *testing.T) {
	b := startShop(t)
	// The addresses are only said to be the client's: nothing connects to them.
	for _, c := range []struct {
		user, password, from string
		allowed              bool
	}{
		{"guest", "guest", "127.0.0.1", true},
		{"guest", "guest", "::1", true},
		{"guest", "guest", "192.0.2.1", false},
		{"ann", "ann-secret", "192.0.2.1", true},
	} {
		if _, err := b.Admin().Login(t.Context(), c.user, c.password, &net.TCPAddr{IP: net.ParseIP(c.from), Port: 1}); (err == nil) != c.allowed {
			t.Errorf("%s from %s: %v", c.user, c.from, err)
		}
	}
}

func TestPrivateGuestKeepsOnlyTheStockPasswordFromPublicAddresses(t *testing.T) {
	b := brokertest.Start(t, func(s *settings.Settings) { s.Access.LoopbackUsers, s.Access.PrivateGuest = nil, true })
	// The addresses are only said to be the client's: nothing connects to them.
	admitted := func(password, from string) bool {
		return errorOf(b.Admin().Login(t.Context(), "guest", password, &net.TCPAddr{IP: net.ParseIP(from), Port: 1})) == nil
	}
	for from, want := range map[string]bool{
		"127.0.0.1": true, "::1": true, "10.0.0.1": true, "172.17.0.1": true, "::ffff:192.168.65.1": true, "fd00::1": true,
		"192.0.2.1": false, "::ffff:198.51.100.1": false, "2001:db8::1": false, "100.64.0.1": false,
	} {
		if admitted("guest", from) != want {
			t.Errorf("guest from %s: want admitted = %t", from, want)
		}
	}
	define(t, b, `{"users": [{"name": "guest", "password": "changed", "tags": []}]}`)
	if !admitted("changed", "192.0.2.1") {
		t.Error("guest with a password of its own was kept out")
	}
}

func TestEachOperationNeedsItsPermission(t *testing.T) {
	conn := asAnn(t, startShop(t))
	ch := func() *amqp.Channel { return open(t, conn) }
	declare := func(name, deadLetters string) error {
		return errorOf(ch().QueueDeclare(name, true, false, false, false, amqp.Table{"x-dead-letter-exchange": deadLetters}))
	}
	for _, allowed := range []error{
		declare("mine.1", "inbox"),
		errorOf(ch().QueueDeclarePassive("news", false, false, false, false, nil)),
		ch().ExchangeDeclarePassive("inbox", "", false, false, false, false, nil),
		ch().QueueBind("mine", "", "amq.fanout", false, nil),
		errorOf(ch().QueuePurge("news", false)),
		publish(t, ch(), "inbox", "k", nil),
	} {
		brokertest.Must(t, allowed)
	}
	for _, c := range []struct {
		err  error
		text string
	}{
		{declare("theirs", "inbox"), "configure access to queue 'theirs'"},
		{declare("mine.2", "other"), "write access to exchange 'other'"},
		{declare("blind", "inbox"), "read access to queue 'blind'"},
		{errorOf(ch().QueueDeclare("", false, false, true, false, nil)), "configure access to queue 'amq.gen-"},
		{errorOf(ch().QueueDeclarePassive("other", false, false, false, false, nil)), "access to queue 'other'"},
		{errorOf(ch().QueueDelete("news", false, false, false)), "configure access to queue 'news'"},
		{errorOf(ch().QueuePurge("other", false)), "read access to queue 'other'"},
		{errorOf(ch().Consume("other", "", true, false, false, false, nil)), "read access to queue 'other'"},
		{ch().ExchangeDeclare("mine", "direct", true, false, false, false, amqp.Table{"alternate-exchange": "other"}), "write access to exchange 'other'"},
		{ch().ExchangeDelete("inbox", false, false), "configure access to exchange 'inbox'"},
		{ch().QueueBind("news", "", "amq.fanout", false, nil), "write access to queue 'news'"},
		{ch().QueueUnbind("mine", "", "inbox", nil), "read access to exchange 'inbox'"},
		{ch().ExchangeBind("other", "", "amq.fanout", false, nil), "write access to exchange 'other'"},
		{publish(t, ch(), "", "mine", nil), "write access to exchange 'amq.default' in vhost 'shop' refused for user 'ann'"},
	} {
		wantRefusal(t, c.err, amqp.AccessRefused, c.text)
	}
}

func TestChangedPermissionAppliesToAChannelThatIsPublishing(t *testing.T) {
	b := startShop(t)
	ch := open(t, asAnn(t, b))
	brokertest.Must(t, publish(t, ch, "inbox", "k", nil))
	define(t, b, `{"users": [{"name": "ann", "password": "changed", "tags": []}]}`)
	brokertest.Must(t, publish(t, ch, "inbox", "k", nil))
	define(t, b, `{"permissions": [{"user": "ann", "vhost": "shop", "configure": "", "write": "", "read": ""}]}`)
	wantRefusal(t, publish(t, ch, "inbox", "k", nil), amqp.AccessRefused, "refused for user")
}

func TestTopicPermissionRestrictsKeysOfPublishesAndBindings(t *testing.T) {
	b := startShop(t)
	conn := asAnn(t, b)
	ch := open(t, conn)
	brokertest.Must(t, publish(t, ch, "amq.topic", "bob.1", nil))
	define(t, b, `{"topic_permissions": [{"user": "ann", "vhost": "shop", "exchange": "amq.topic", "write": "^{username}\\.", "read": "^{vhost}\\."}]}`)
	wantRefusal(t, publish(t, ch, "amq.topic", "bob.1", nil), amqp.AccessRefused, "write access to topic 'bob.1' in exchange 'amq.topic'")
	ch = open(t, conn)
	brokertest.Must(t, publish(t, ch, "amq.topic", "ann.1", nil))
	wantRefusal(t, publish(t, ch, "amq.topic", "ann.1", amqp.Table{"BCC": []any{"bob.2"}}), amqp.AccessRefused, "topic 'bob.2'")
	brokertest.Must(t, open(t, conn).QueueBind("mine", "shop.#", "amq.topic", false, nil))
	wantRefusal(t, open(t, conn).QueueBind("mine", "#", "amq.topic", false, nil), amqp.AccessRefused, "read access to topic '#'")
}

func TestPatternThatBacktracksWithoutEndRefusesInsteadOfHanging(t *testing.T) {
	b := startShop(t)
	define(t, b, `{"permissions": [{"user": "ann", "vhost": "shop", "configure": "^(?=a)(a+)+$", "write": "", "read": ""}]}`)
	conn := asAnn(t, b)
	wantRefusal(t, errorOf(open(t, conn).QueueDeclare(strings.Repeat("a", 60)+"!", true, false, false, false, nil)), amqp.AccessRefused, "refused for user")
	brokertest.Must(t, errorOf(open(t, conn).QueueDeclare("aaa", true, false, false, false, nil)))
}

func TestDeletingAUserOrVHostClosesItsConnections(t *testing.T) {
	b := startShop(t)
	bystander := b.Dial()
	for reason, remove := range map[string]func() error{
		"user 'ann' is deleted":   func() error { return b.Admin().DeleteUsers(t.Context(), "ann") },
		"vhost 'shop' is deleted": func() error { return b.Admin().DeleteVHost(t.Context(), "shop") },
	} {
		closed := asAnn(t, b).NotifyClose(make(chan *amqp.Error, 1))
		brokertest.Must(t, remove())
		wantRefusal(t, brokertest.Receive(t, closed), amqp.ConnectionForced, reason)
		define(t, b, shop)
	}
	open(t, bystander)
}

func TestQueueAndChannelLimits(t *testing.T) {
	b := startShop(t)
	brokertest.Must(t, b.Admin().SetVHostLimit(t.Context(), "shop", "max-queues", 3))
	brokertest.Must(t, b.Admin().SetUserLimit(t.Context(), "ann", "max-channels", 1))
	conn := asAnn(t, b)
	ch := open(t, conn)
	brokertest.Must(t, errorOf(ch.QueueDeclare("mine", true, false, false, false, nil)))
	brokertest.Must(t, ch.Close())
	wantRefusal(t, errorOf(open(t, conn).QueueDeclare("mine.4", true, false, false, false, nil)), amqp.PreconditionFailed, "queue limit in vhost 'shop' (3) is reached")
	open(t, conn)
	wantRefusal(t, errorOf(asAnn(t, b).Channel()), amqp.NotAllowed, "maximum allowed user limit of (1)")
}

func TestConnectionLimitsCountTheWholeCluster(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := brokertest.StartCluster(t, 3)
		first, second := c.Nodes[0], c.Nodes[1]
		define(t, first, shop)
		for text, set := range map[string]func(int64) error{
			"': connection limit (1) is reached": func(n int64) error {
				return first.Admin().SetVHostLimit(t.Context(), "shop", "max-connections", n)
			},
			"user connection limit (1) is reached": func(n int64) error {
				return first.Admin().SetUserLimit(t.Context(), "ann", "max-connections", n)
			},
		} {
			conn := asAnn(t, first)
			brokertest.Must(t, set(1))
			for _, n := range []*brokertest.Node{first, second} {
				wantRefusal(t, errorOf(dial(t, n, "ann", "ann-secret", "shop")), amqp.NotAllowed, text)
			}
			brokertest.Must(t, conn.Close())
			brokertest.Must(t, asAnn(t, second).Close())
			brokertest.Must(t, set(-1))
		}
	})
}

func TestRefusedImportAndDryRunChangeNothing(t *testing.T) {
	b := brokertest.Start(t)
	before, err := b.Admin().Export("")
	brokertest.Must(t, err)
	broken := strings.Replace(shop, `"name": "news", "vhost": "shop"`, `"name": "news", "vhost": "shpo"`, 1)
	if _, err := b.Admin().Import(t.Context(), "", []byte(broken), false); !strings.Contains(fmt.Sprint(err), "queues[1] (name 'news', vhost 'shpo')") {
		t.Fatalf("got %v", err)
	}
	if report, err := b.Admin().Import(t.Context(), "", []byte(shop), true); err != nil || report.Counts["queues"] != 3 {
		t.Fatalf("the dry run gave %+v, %v", report, err)
	}
	if after, err := b.Admin().Export(""); err != nil || string(after) != string(before) {
		t.Fatalf("now %s, %v", after, err)
	}
}
