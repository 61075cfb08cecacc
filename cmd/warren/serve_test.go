//go:build unix

package main

import (
	"bufio"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	rabbithole "github.com/michaelklishin/rabbit-hole/v3"
	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/host"
	"github.com/warrenmq/warren/test/brokertest"
)

func TestFileAndVariablesSetUpTheFirstBoot(t *testing.T) {
	t.Parallel()
	m := newMachine(t, "RABBITMQ_CONFIG_FILE=etc/rabbitmq", "RABBITMQ_DEFAULT_PASS=from-variable")
	m.write("etc/rabbitmq.conf", "default_user = ann\ndefault_pass = from-file\ndefault_vhost = shop\nchannel_max = 9\nhipe_compile = true\n"+
		"load_definitions = seed.json\nlog.dir = logs\nlog.file.formatter = json\n")
	m.write("etc/conf.d/20-tuning.conf", "channel_max = 7\n")
	m.write("etc/seed.json", `{"vhosts": [{"name": "shop"}], "queues": [{"name": "orders", "vhost": "shop"}]}`)
	n := m.serve(strings.Fields(onlyAMQP)...)

	conn := n.connect("ann:from-variable", "shop")
	if conn.Config.ChannelMax != 7 {
		t.Errorf("channel_max is %d", conn.Config.ChannelMax)
	}
	ch, err := conn.Channel()
	brokertest.Must(t, err)
	_, err = ch.QueueDeclarePassive("orders", true, false, false, false, nil)
	brokertest.Must(t, err)
	_, err = amqp.Dial(n.url("guest:guest", "shop"))
	brokertest.WantCode(t, err, 403)

	n.stop()
	wantText(t, n.log(), "rabbitmq.conf:5: hipe_compile is ignored", "Stopped")
	wantText(t, n.read("logs/warren.log"), `"msg":"Server startup complete"`)
	if strings.Contains(n.log(), "from-") {
		t.Errorf("a password is in the log:\n%s", n.log())
	}
}

func TestMistakesStopTheStartBeforeAnythingIsWritten(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	for content, complaint := range map[string]string{
		"\nhearbeat = 5":               "a.conf:2: unknown key hearbeat; did you mean heartbeat?",
		"auth_backends.1 = ldap":       "a.conf:1: auth_backends.1: Warren cannot honour this",
		"listeners.ssl.1 = 0":          "needs ssl_options.certfile",
		"load_definitions = none.json": "none.json does not exist",
	} {
		m.fails(1, complaint, append(strings.Fields("serve "+onlyAMQP), "--config", m.write("a.conf", content))...)
	}
	if _, err := os.Stat(filepath.Join(m.dir, "data")); err == nil {
		t.Error("a data directory was made")
	}
}

func TestStartupLineIsWrittenAtAnyLevel(t *testing.T) {
	t.Parallel()
	if log := newMachine(t).serve(strings.Fields(onlyAMQP + " --log-level=none")...).log(); strings.Count(log, "\n") != 1 {
		t.Errorf("the log has more than that line:\n%s", log)
	}
}

func TestVolumeOfRabbitMQIsLeftAlone(t *testing.T) {
	t.Parallel()
	for _, place := range []string{"RABBITMQ_MNESIA_BASE=volume/mnesia", "WARREN_DATA=volume"} {
		m := newMachine(t, place)
		theirs := []string{"volume/.erlang.cookie", "volume/mnesia/rabbit@old/msg_stores/vhosts/0.rdq", "volume/mnesia/rabbit@old.pid"}
		for _, name := range theirs {
			m.write(name, name)
		}
		n := m.serve(strings.Fields(onlyAMQP)...)
		n.declare("orders")
		n.stop()
		n = m.serve(strings.Fields(onlyAMQP)...)
		_, err := n.declare().QueueDeclarePassive("orders", true, false, false, false, nil)
		brokertest.Must(t, err)
		wantText(t, n.log(), "RabbitMQ's files are left alone", "rabbit@old")
		for _, name := range theirs {
			wantText(t, m.read(name), name)
		}
	}
}

func TestNodeOutlivesAHangupAndTheReaderOfItsLog(t *testing.T) {
	t.Parallel()
	m := newMachine(t)
	process := m.command(strings.Fields("serve " + onlyAMQP)...)
	log, err := process.StdoutPipe()
	brokertest.Must(t, err)
	brokertest.Must(t, process.Start())
	for lines := bufio.NewScanner(log); lines.Scan() && !strings.Contains(lines.Text(), "Server startup complete"); {
	}
	brokertest.Must(t, log.Close())
	brokertest.Must(t, process.Process.Signal(syscall.SIGHUP))
	m.ok("ctl", "check_running")
	// Stopping writes to the log, and Wait fails if a signal ended the process.
	brokertest.Must(t, process.Process.Signal(syscall.SIGTERM))
	brokertest.Must(t, process.Wait())
}

func TestStatedMemoryLowersTheWatermarkAndNeverRaisesIt(t *testing.T) {
	t.Parallel()
	for stated, want := range map[string]int64{"1073741824": 536870912, "512MiB": 268435456, "1000TB": host.TotalMemory() / 2} {
		m := newMachine(t)
		file := m.write("a.conf", "vm_memory_high_watermark.relative = 0.5\ntotal_memory_available_override_value = "+stated)
		n := m.serve(append(strings.Fields(onlyAMQP), "--http=:0", "--config", file)...)
		api, err := rabbithole.NewClient("http://"+n.address("http"), "guest", "guest")
		brokertest.Must(t, err)
		nodes, err := api.ListNodes()
		brokertest.Must(t, err)
		if got := int64(nodes[0].MemLimit); got != want {
			t.Errorf("with %s, mem_limit is %d, want %d", stated, got, want)
		}
	}
}

func TestPluginsFileDecidesWhichListenersOpen(t *testing.T) {
	t.Parallel()
	m := newMachine(t, "WARREN_CONFIG_DIR=etc")
	m.write("etc/rabbitmq.conf", "listeners.tcp.1 = 0\nstream.listeners.tcp.1 = 0\nmanagement.tcp.port = 0\nprometheus.tcp.port = 0\n")
	m.write("etc/enabled_plugins", "[rabbitmq_shovel].\n")
	wantListeners := func(protocols ...string) {
		t.Helper()
		n := m.serve()
		defer n.stop()
		for _, protocol := range protocols {
			n.address(protocol)
		}
		if strings.Count(n.log(), "listener on") != len(protocols) {
			t.Errorf("want listeners only for %v:\n%s", protocols, n.log())
		}
	}
	wantListeners("amqp")

	plugins := m.as("rabbitmq-plugins")
	plugins.fails(69, "not enabled: rabbitmq_prometheus", "is_enabled", "rabbitmq_prometheus")
	plugins.ok("enable", "--offline", "rabbitmq_prometheus")
	wantText(t, plugins.ok("list"), "[E*] rabbitmq_prometheus", "[  ] rabbitmq_management\n")
	wantText(t, m.read("etc/enabled_plugins"), "[rabbitmq_shovel,rabbitmq_prometheus].")
	wantListeners("amqp", "http/prometheus")
}
