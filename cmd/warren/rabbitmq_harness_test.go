//go:build unix && rabbitmq

package main

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/cmd/warren/internal/apiclient"
	"github.com/warrenmq/warren/test/brokertest"
)

// startTime is how long RabbitMQ may take to start on a busy machine.
const startTime = 2 * time.Minute

// rabbitMQ is the addresses of a real one, which .ci/checks/migrate installs.
type rabbitMQ struct {
	amqp, http, stream string
	amqpTLS, streamTLS string
	authority          string // The file with the certificate that has signed its own.
}

// freePorts returns ports that the system has just picked. RabbitMQ cannot be given port 0.
func freePorts(t *testing.T, count int) (ports []string) {
	for range count {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		brokertest.Must(t, err)
		defer func() { brokertest.Must(t, l.Close()) }()
		ports = append(ports, strconv.Itoa(l.Addr().(*net.TCPAddr).Port))
	}
	return ports
}

func startRabbitMQ(t *testing.T) rabbitMQ {
	prefix, m, ports := os.Getenv("RABBITMQ_PREFIX"), newMachine(t), freePorts(t, 7)
	if prefix == "" {
		t.Fatal("run these tests with .ci/checks/migrate")
	}
	at := func(i int) string { return "127.0.0.1:" + ports[i] }
	r := rabbitMQ{amqp: at(0), http: at(1), stream: at(2), amqpTLS: at(5), streamTLS: at(6), authority: filepath.Join(m.dir, "ca.pem")}
	authority := issue(t, "CA", nil)
	m.writePair("ca", authority)
	m.writePair("server", issue(t, "server", authority))
	env := []string{
		"PATH=" + filepath.Join(prefix, "bin") + ":" + os.Getenv("PATH"), "HOME=" + m.dir, "LANG=C.UTF-8",
		"ERL_EPMD_ADDRESS=127.0.0.1", "ERL_EPMD_PORT=" + ports[3], "RABBITMQ_DIST_PORT=" + ports[4], "RABBITMQ_NODENAME=rabbit@localhost",
		"RABBITMQ_MNESIA_BASE=" + m.dir, "RABBITMQ_LOGS=-", "RABBITMQ_LOG_BASE=" + m.dir,
		"RABBITMQ_ENABLED_PLUGINS_FILE=" + m.write("plugins", "[rabbitmq_management,rabbitmq_stream,rabbitmq_consistent_hash_exchange]."),
		"RABBITMQ_CONFIG_FILE=" + m.write("rabbitmq.conf", strings.Join([]string{
			"listeners.tcp.1 = " + r.amqp, "management.tcp.ip = 127.0.0.1", "management.tcp.port = " + ports[1],
			"stream.listeners.tcp.1 = " + r.stream, "stream.advertised_host = 127.0.0.1", "distribution.listener.interface = 127.0.0.1",
			"listeners.ssl.1 = " + r.amqpTLS, "stream.listeners.ssl.1 = " + r.streamTLS, "ssl_options.verify = verify_none",
			"ssl_options.certfile = " + filepath.Join(m.dir, "server.pem"), "ssl_options.keyfile = " + filepath.Join(m.dir, "server.key"),
			"max_message_size = 67108864", "default_user = admin", "default_pass = secret", "",
		}, "\n")),
	}
	log, err := os.Create(filepath.Join(m.dir, "console"))
	brokertest.Must(t, err)
	defer func() { brokertest.Must(t, log.Close()) }()
	// Erlang would otherwise start an epmd that outlives the test.
	for _, program := range []string{"bin/epmd", "lib/rabbitmq/sbin/rabbitmq-server"} {
		cmd := exec.Command(filepath.Join(prefix, program))
		cmd.Dir, cmd.Env, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = m.dir, env, log, log, &syscall.SysProcAttr{Setpgid: true}
		brokertest.Must(t, cmd.Start())
		t.Cleanup(func() { _, _ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL), cmd.Wait() }) // The error is the kill.
	}
	t.Cleanup(func() {
		if text := m.read("console"); t.Failed() {
			t.Log("the end of RabbitMQ's log:\n" + text[max(0, len(text)-2000):])
		}
	})
	poll, deadline := time.Tick(50*time.Millisecond), time.Now().Add(startTime)
	for !strings.Contains(m.read("console"), "Server startup complete") {
		if now := <-poll; now.After(deadline) || strings.Contains(m.read("console"), "BOOT FAILED") {
			t.Fatal("RabbitMQ has not started")
		}
	}
	return r
}

// trial is a virtual host of RabbitMQ's, and a Warren to migrate it to.
type trial struct {
	rabbitMQ
	t     *testing.T
	vhost string
	api   *apiclient.Client
	conn  *amqp.Connection
	to    managed
	env   []string // Added to that of each run.
}

const rabbitLogin = "admin:secret@"

func (r rabbitMQ) newTrial(t *testing.T) *trial {
	tr := &trial{rabbitMQ: r, t: t, vhost: rand.Text(), to: startManaged(t, withStreamPort)}
	var err error
	tr.api, err = apiclient.Target{URL: "http://" + rabbitLogin + r.http}.Connect()
	brokertest.Must(t, err)
	tr.put("vhosts/"+tr.vhost, "{}") // Whoever makes one gets every permission in it.
	tr.conn = tr.dial(r.amqp)
	return tr
}

func (tr *trial) dial(address string) *amqp.Connection {
	conn, err := amqp.Dial("amqp://" + rabbitLogin + address + "/" + tr.vhost)
	brokertest.Must(tr.t, err)
	tr.t.Cleanup(func() { _ = conn.Close() }) // Its broker may have stopped.
	return conn
}

func (tr *trial) warrenAddress(protocol string) string {
	for _, l := range tr.to.Admin().Health().Listeners {
		if l.Protocol == protocol {
			return net.JoinHostPort(l.Address, strconv.Itoa(l.Port))
		}
	}
	tr.t.Fatalf("Warren has no %s listener", protocol)
	return ""
}

func (tr *trial) put(path, body string) {
	tr.t.Helper()
	brokertest.Must(tr.t, tr.api.Do(tr.t.Context(), http.MethodPut, path, json.RawMessage(body), nil))
}

// names lists the source's queues or policies.
func (tr *trial) names(kind string) (names []string) {
	var list []struct{ Name string }
	brokertest.Must(tr.t, tr.api.Do(tr.t.Context(), http.MethodGet, kind+"/"+tr.vhost+"?disable_stats=true", nil, &list))
	for _, item := range list {
		names = append(names, item.Name)
	}
	return names
}

func (tr *trial) channel(conn *amqp.Connection) *amqp.Channel {
	ch, err := conn.Channel()
	brokertest.Must(tr.t, err)
	return ch
}

func (tr *trial) declare(name, kind string, arguments amqp.Table) {
	tr.t.Helper()
	all := amqp.Table{"x-queue-type": kind}
	for key, value := range arguments {
		all[key] = value
	}
	_, err := tr.channel(tr.conn).QueueDeclare(name, true, false, false, false, all)
	brokertest.Must(tr.t, err)
}

func (tr *trial) publish(conn *amqp.Connection, queue string, bodies ...string) {
	tr.t.Helper()
	ch := tr.channel(conn)
	brokertest.Must(tr.t, ch.Confirm(false))
	var confirms []*amqp.DeferredConfirmation
	for _, body := range bodies {
		confirm, err := ch.PublishWithDeferredConfirm("", queue, false, false, amqp.Publishing{Body: []byte(body), DeliveryMode: 2})
		brokertest.Must(tr.t, err)
		confirms = append(confirms, confirm)
	}
	for _, confirm := range confirms {
		if !confirm.Wait() {
			tr.t.Fatalf("%s refused a message", queue)
		}
	}
	brokertest.Must(tr.t, ch.Close())
}

// depth returns how many messages a queue of the source has ready.
func (tr *trial) depth(name string) int {
	tr.t.Helper()
	ch := tr.channel(tr.conn)
	q, err := ch.QueueDeclarePassive(name, false, false, false, false, nil)
	brokertest.Must(tr.t, errors.Join(err, ch.Close()))
	return q.Messages
}

func (tr *trial) wantDepth(name string, want int) {
	tr.t.Helper()
	brokertest.Eventually(tr.t, fmt.Sprintf("the source has %d messages in %s", want, name), func() bool { return tr.depth(name) == want })
}

func (tr *trial) wantInWarren(name string, bodies []string) {
	tr.t.Helper()
	if got := bodiesOf(tr.to.browse(tr.vhost, name)); !slices.Equal(got, bodies) {
		tr.t.Fatalf("Warren has %d messages in %s, want %d: %.200s", len(got), name, len(bodies), fmt.Sprint(got))
	}
}

// hideOthers takes the other trials' virtual hosts out of an answer of RabbitMQ's.
func (tr *trial) hideOthers(r *http.Response) error {
	if r.Request.URL.Path != "/api/queues" && r.Request.URL.Path != "/api/definitions" {
		return nil
	}
	var answer any
	decoder := json.NewDecoder(r.Body)
	decoder.UseNumber()
	if err := decoder.Decode(&answer); err != nil {
		return err
	}
	own := func(list any, key string) any {
		items, ok := list.([]any)
		if !ok {
			return list
		}
		return slices.DeleteFunc(items, func(item any) bool {
			vhost, has := item.(map[string]any)[key]
			return has && vhost != tr.vhost
		})
	}
	if sections, ok := answer.(map[string]any); ok {
		for name, section := range sections {
			sections[name] = own(section, "vhost")
		}
		sections["vhosts"] = own(sections["vhosts"], "name")
	}
	body, err := json.Marshal(own(answer, "vhost"))
	return errors.Join(err, replaceBody(r, body))
}

// command returns a run of warren migrate, in a process of its own. Both APIs are behind see.
func (tr *trial) command(see tap, args ...string) *exec.Cmd {
	m := newMachine(tr.t)
	m.env = append(m.env, tr.env...)
	return m.command(append([]string{
		"migrate", "--url", tr.to.behind(see).api,
		"--from", proxyTo(tr.t, "http://"+rabbitLogin+tr.http, see, tr.hideOthers), "--from-amqp", "amqp://" + tr.amqp,
	}, args...)...)
}

// migrate runs the command to its end, and requires an exit code and parts of its output.
func (tr *trial) migrate(see tap, args string, code int, parts ...string) string {
	tr.t.Helper()
	cmd := tr.command(see, strings.Fields(args)...)
	out, _ := cmd.CombinedOutput() // The exit code says the same.
	if cmd.ProcessState.ExitCode() != code {
		tr.t.Fatalf("the run ended with %s, want %d:\n%s", cmd.ProcessState, code, out)
	}
	wantText(tr.t, string(out), parts...)
	return string(out)
}

func (tr *trial) succeeds(parts ...string) string {
	tr.t.Helper()
	return tr.migrate(passAll, "--messages", 0, parts...)
}

func (tr *trial) fails(parts ...string) {
	tr.t.Helper()
	tr.migrate(passAll, "--messages", 1, parts...)
}
