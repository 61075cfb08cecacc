//go:build unix

package main

import (
	"net"
	"os"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/test/brokertest"
)

func TestProvisioningScript(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	ctl := n.as("rabbitmqctl")
	ctl.prints("Adding user \"ann\" ...\n", "add_user", "ann", "first")
	ctl.fails(70, `User "ann" already exists`, "add_user", "ann", "other")
	ctl.prints("Authenticating user \"ann\" ...\nSuccess\n", "authenticate_user", "ann", "first")
	ctl.reading("second\n").prints("", "-q", "change_password", "ann")
	ctl.fails(65, "invalid credentials", "authenticate_user", "ann", "first")
	ctl.prints("Setting tags for user \"ann\" to [monitoring, policymaker] ...\n", "set_user_tags", "ann", "monitoring", "policymaker")
	ctl.prints("Listing users ...\nuser\ttags\nann\t[monitoring, policymaker]\nguest\t[administrator]\n", "list_users")

	ctl.fails(69, "Virtual host 'a/b' does not exist", "set_permissions", "-p", "a/b", "ann", ".*", ".*", ".*")
	ctl.ok("add_vhost", "a/b", "--default-queue-type", "quorum")
	ctl.prints("Adding vhost \"a/b\" ...\n", "add_vhost", "a/b")
	ctl.prints(`[{"name":"/"},{"name":"a/b"}]`+"\n", "list_vhosts", "--formatter=json")
	ctl.fails(67, `User "bob" does not exist`, "set_permissions", "bob", ".*", ".*", ".*")
	ctl.fails(65, "(", "set_permissions", "ann", "(", "", "")
	ctl.ok("-p", "a/b", "set_permissions", "ann", `^q\.`, "", ".*")
	ctl.prints("user\tconfigure\twrite\tread\nann\t^q\\.\t\t.*\n", "list_permissions", "-q", "-p", "a/b")
	ctl.ok("set_topic_permissions", "-p", "a/b", "ann", "amq.topic", "^a", "^b")
	ctl.prints("ann\tamq.topic\t^a\t^b\n", "list_topic_permissions", "-s", "-p", "a/b")
	ctl.ok("clear_topic_permissions", "-p", "a/b", "ann")
	ctl.prints("", "list_topic_permissions", "-q", "-p", "a/b")

	conn := n.connect("ann:second", "a%2Fb")
	closed := conn.NotifyClose(make(chan *amqp.Error, 1))
	ctl.ok("set_vhost_limits", "-p", "a/b", `{"max-connections": 1}`)
	_, err := amqp.Dial(n.url("ann:second", "a%2Fb"))
	brokertest.WantCode(t, err, 530)
	ctl.ok("close_connection", strings.TrimSpace(ctl.ok("list_connections", "-s", "name")), "moving house")
	wantText(t, brokertest.Receive(t, closed).Reason, "moving house")

	ctl.ok("set_permissions_globally", "ann", "c", "w", "r")
	ctl.ok("clear_permissions", "ann")
	ctl.prints("a/b\tc\tw\tr\n", "list_user_permissions", "-s", "ann")
	ctl.ok("set_user_tags", "ann")
	ctl.prints("user,tags\nann,[]\nguest,[administrator]\n", "list_users", "--formatter", "csv")
	ctl.ok("delete_user", "ann")
	ctl.prints("Deleting user \"ann\" ...\n", "delete_user", "ann")
	ctl.ok("delete_vhost", "a/b")
	ctl.fails(69, "does not exist", "list_queues", "-p", "a/b")
}

func TestQueuesPoliciesAndDefinitions(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	ctl := n.as("rabbitmqctl")
	ctl.prints("Timeout: 60.0 seconds ...\nListing queues for vhost / ...\n", "list_queues")
	ch := n.declare("orders", "tab\there\x1b")
	brokertest.Must(t, ch.QueueBind("orders", "eu.#", "amq.topic", false, amqp.Table{"n": 1_000_000_000, "s": "x"}))
	n.ok("publish", "orders", "1", "2")
	depth := func(want string) {
		brokertest.Eventually(t, "orders has "+want, func() bool {
			return ctl.ok("list_queues", "-q") == "name\tmessages\norders\t"+want+"\ntab\\there\\x1b\t0\n"
		})
	}
	depth("2")
	wantText(t, ctl.ok("list_queues", "name,durable", "arguments"), "orders\ttrue\t[{\"x-queue-type\",\"classic\"}]\n")
	wantText(t, ctl.ok("list_exchanges"), "name\ttype\n\tdirect\n", "amq.topic\ttopic\n")
	wantText(t, ctl.ok("list_bindings"), "amq.topic\texchange\torders\tqueue\teu.#\t[{\"n\",1000000000},{\"s\",\"x\"}]\n")
	ctl.fails(65, "not empty", "delete_queue", "orders", "--if-empty")
	ctl.prints("Purging queue 'orders' in vhost '/' ...\n", "purge_queue", "orders")
	depth("0")
	ctl.fails(69, "no queue 'other'", "purge_queue", "other")
	_, err := ch.Consume("orders", "till", false, false, false, false, nil)
	brokertest.Must(t, err)
	wantText(t, ctl.ok("list_consumers", "queue_name", "consumer_tag"), "orders\ttill\n")
	wantText(t, ctl.ok("list_channels", "user", "consumer_count"), "guest\t1\n")

	ctl.ok("set_policy", "--priority", "-1", "--apply-to", "queues", "cap", "^o", `{"max-length": 5000000}`)
	ctl.fails(65, "Could not parse JSON", "set_policy", "bad", ".", "{")
	ctl.fails(65, "ha-mode", "set_policy", "ha", ".", `{"ha-mode":"all"}`)
	policies := "vhost\tname\tpattern\tapply-to\tdefinition\tpriority\n/\tcap\t^o\tqueues\t{\"max-length\":5000000}\t-1\n"
	ctl.prints(policies, "list_policies", "-q")

	ctl.ok("export_definitions", "saved.json")
	ctl.ok("clear_policy", "cap")
	ctl.ok("import_definitions", "--dry-run", "saved.json")
	ctl.prints("", "list_policies", "-q")
	ctl.reading("\uFEFF" + n.read("saved.json")).ok("import_definitions")
	ctl.prints(policies, "list_policies", "-q")
	ctl.reading(`{"queues": [{"name": "q", "vhost": "nowhere"}]}`).fails(65, "nowhere", "import_definitions")
	mirrored := `{"policies": [{"name": "ha", "vhost": "/", "pattern": ".", "definition": {"ha-mode": "all"}}]}`
	ctl.reading(mirrored).fails(0, "ha-mode", "import_definitions")
}

func TestHealthChecks(t *testing.T) {
	t.Parallel()
	m := newMachine(t, "RABBITMQ_MNESIA_BASE=volume", "RABBITMQ_NODENAME=rabbit@till")
	diagnostics := m.as("rabbitmq-diagnostics")
	diagnostics.fails(69, "no node is running", "-q", "ping")
	diagnostics.fails(75, "timed out", "await_startup", "-t", "1")
	waiting := diagnostics.command("await_startup")
	brokertest.Must(t, waiting.Start())
	n := m.as("rabbitmq-server").serve(strings.Fields(onlyAMQP)...)
	brokertest.Must(t, waiting.Wait())

	diagnostics.prints("Ping succeeded\n", "-q", "ping")
	_, port, _ := net.SplitHostPort(n.address("amqp"))
	for _, check := range []string{"check_running", "check_port_connectivity", "check_virtual_hosts", "node_health_check", "check_port_listener " + port, "ping -n rabbit@localhost"} {
		wantText(t, diagnostics.ok(strings.Fields(check)...), "rabbit@till")
	}
	diagnostics.fails(69, "No active listener", "check_port_listener", "1")
	diagnostics.fails(69, "has no node hare@till", "-n", "hare@till", "delete_user", "guest")
	wantText(t, diagnostics.ok("cluster_status"), "Running Nodes\n\nrabbit@till\n")
	wantText(t, diagnostics.ok("status"), "Alarms\n\n(none)\n", "port: "+port+", protocol: amqp\n")

	becomes := func(code int, check string) {
		t.Helper()
		brokertest.Eventually(t, check+" changes", func() bool { return diagnostics.run(check).code == code })
	}
	m.ok("ctl", "set_vm_memory_high_watermark", "0")
	becomes(69, "check_local_alarms")
	m.ok("ctl", "set_vm_memory_high_watermark", "absolute", "10GB")
	becomes(0, "check_local_alarms")
	wantText(t, diagnostics.ok("status", "--formatter", "json"), `"vm_memory_high_watermark_limit":10000000000`)
	m.ok("ctl", "set_disk_free_limit", "900000TB")
	becomes(69, "check_alarms")
	m.ok("ctl", "stop_app")
	becomes(69, "check_running")
	m.ok("ctl", "start_app")
	becomes(0, "check_running")

	brokertest.Must(t, n.process.Process.Kill())
	becomes(69, "ping")
}

func TestOnlyItsOwnerCanReadAnExportOrABackupThatReplacedAnOpenFile(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	for _, command := range [][]string{{"ctl", "export_definitions"}, {"backup"}} {
		path := n.write("saved", strings.Repeat("stale", 10_000))
		brokertest.Must(t, os.Chmod(path, 0o644))
		n.ok(append(command, "saved")...)
		info, err := os.Stat(path)
		brokertest.Must(t, err)
		if saved := n.read("saved"); info.Mode().Perm() != 0o600 || !strings.Contains(saved, "password_hash") || strings.Contains(saved, "stale") {
			t.Errorf("%s left mode %v and %.200q", command, info.Mode(), saved)
		}
	}
	wantText(t, n.ok("ctl", "export_definitions", "/dev/stdout"), "password_hash")
}

func TestUsageMistakes(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	m.fails(64, "Did you mean 'list_queues'?", "ctl", "list_queus")
	m.fails(64, "Command 'frobnicate' not found.", "ctl", "frobnicate")
	for _, tool := range []string{"rabbitmqctl", "rabbitmq-diagnostics", "rabbitmq-plugins"} {
		m.as(tool).fails(64, "Command 'frobnicate' not found.", "frobnicate")
	}
	wantText(t, m.ok("ctl", "help", "add_user"), "warren ctl add_user")
	m.fails(64, "not enough arguments", "ctl", "set_permissions", "ann", ".*")
	m.fails(64, "too many arguments", "ctl", "ping", "twice")
	m.fails(64, "unknown flag", "ctl", "ping", "--loud")
	m.fails(70, "warren cluster add", "ctl", "join_cluster", "rabbit@other")
	m.as("rabbitmq-plugins").ok("enable", "--offline", "rabbitmq_management", "rabbitmq_stream")
	m.as("rabbitmq-plugins").fails(70, "plugins: rabbitmq_shovel", "enable", "rabbitmq_management", "rabbitmq_shovel")
}

func TestRemoteNodeNeedsAPassword(t *testing.T) {
	t.Parallel()
	n, elsewhere := startNode(t, "--http=:0"), newMachine(t)
	elsewhere.fails(70, "not authorised", "ctl", "list_users", "--url", "http://"+n.address("http"))
	elsewhere.prints("/\n", "ctl", "list_vhosts", "-s", "--url", "http://guest:guest@"+n.address("http"))
}

func TestCompletion(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	wantText(t, m.ok("completion", "bash"), "__start_warren")
	wantText(t, m.ok("__complete", "ctl", "list_q"), "list_queues")
	wantText(t, m.as("rabbitmqctl").ok("__complete", "list_queues", "messages_r"), "messages_ready")
}
