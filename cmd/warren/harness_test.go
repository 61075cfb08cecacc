//go:build unix

package main

import (
	"bytes"
	"context"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/test/brokertest"
)

// The tests run this binary again as the command, with its own arguments,
// environment, signals and exit code.
func TestMain(m *testing.M) {
	if os.Getenv("RUN_AS_WARREN") != "" {
		main()
		return
	}
	m.Run()
}

// machine is a directory and an environment to run commands in.
type machine struct {
	t   *testing.T
	dir string
	env []string
	// name is what the command is called as.
	name  string
	stdin io.Reader
}

// newMachine keeps every listener on loopback.
func newMachine(t *testing.T, env ...string) machine {
	return machine{t: t, dir: t.TempDir(), name: "warren", env: append([]string{"RUN_AS_WARREN=1", "WARREN_BIND=127.0.0.1", "GORACE=atexit_sleep_ms=0"}, env...)}
}

func (m machine) as(name string) machine { m.name = name; return m }

func (m machine) reading(text string) machine { m.stdin = strings.NewReader(text); return m }

func (m machine) write(name, content string) string {
	path := filepath.Join(m.dir, name)
	brokertest.Must(m.t, os.MkdirAll(filepath.Dir(path), 0o700))
	brokertest.Must(m.t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (m machine) read(name string) string {
	content, err := os.ReadFile(filepath.Join(m.dir, name))
	brokertest.Must(m.t, err)
	return string(content)
}

func (m machine) command(args ...string) *exec.Cmd {
	self, err := os.Executable()
	brokertest.Must(m.t, err)
	ctx, cancel := context.WithTimeout(context.Background(), 4*brokertest.Patience)
	m.t.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, self, args...)
	cmd.Args[0], cmd.Dir, cmd.Env, cmd.Stdin = m.name, m.dir, m.env, m.stdin
	return cmd
}

type result struct {
	stdout, stderr string
	code           int
}

func (m machine) run(args ...string) result {
	m.t.Helper()
	var stdout, stderr bytes.Buffer
	cmd := m.command(args...)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		m.t.Fatal(err)
	}
	return result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// ok returns the output of a command that must succeed.
func (m machine) ok(args ...string) string {
	m.t.Helper()
	r := m.run(args...)
	if r.code != 0 {
		m.t.Fatalf("%q exited with %d: %s%s", args, r.code, r.stdout, r.stderr)
	}
	return r.stdout
}

func (m machine) prints(want string, args ...string) {
	m.t.Helper()
	if got := m.ok(args...); got != want {
		m.t.Errorf("%q printed\n%q, want\n%q", args, got, want)
	}
}

func (m machine) fails(code int, complaint string, args ...string) {
	m.t.Helper()
	if r := m.run(args...); r.code != code || !strings.Contains(r.stderr, complaint) {
		m.t.Errorf("%q exited with %d and said %q, want %d and %q", args, r.code, r.stderr, code, complaint)
	}
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

// runningNode is a running warren serve.
type runningNode struct {
	machine
	process *exec.Cmd
}

const onlyAMQP = "--amqp=:0 --stream=off --http=off --metrics=off"

// startNode starts a node whose AMQP address the machine's commands know.
func startNode(t *testing.T, args ...string) *runningNode {
	n := newMachine(t).serve(append(strings.Fields(onlyAMQP), args...)...)
	n.env = append(n.env, "WARREN_AMQP_URL="+n.url("guest:guest", ""))
	return n
}

func (m machine) serve(args ...string) *runningNode {
	m.t.Helper()
	if m.name == "warren" {
		args = append([]string{"serve"}, args...)
	}
	n := &runningNode{machine: m, process: m.command(args...)}
	log, err := os.Create(filepath.Join(m.dir, "console"))
	brokertest.Must(m.t, err)
	n.process.Stdout, n.process.Stderr = log, log
	brokertest.Must(m.t, n.process.Start())
	brokertest.Must(m.t, log.Close())
	m.t.Cleanup(func() { _, _ = n.process.Process.Kill(), n.process.Wait() }) // It may have stopped already.
	brokertest.Eventually(m.t, "the node has started", func() bool {
		if strings.Contains(n.log(), "warren: ") {
			m.t.Fatal(n.log())
		}
		return strings.Contains(n.log(), "Server startup complete")
	})
	return n
}

func (n *runningNode) log() string { return n.read("console") }

func (n *runningNode) stop() {
	brokertest.Must(n.t, n.process.Process.Signal(syscall.SIGTERM))
	brokertest.Must(n.t, n.process.Wait())
}

// address returns the first listener of a protocol.
func (n *runningNode) address(protocol string) string {
	n.t.Helper()
	found := regexp.MustCompile(`listener on (\S+)" protocol=` + protocol + `\n`).FindStringSubmatch(n.log())
	if found == nil {
		n.t.Fatalf("no %s listener in:\n%s", protocol, n.log())
	}
	return found[1]
}

func (n *runningNode) url(login, vhost string) string {
	return "amqp://" + login + "@" + n.address("amqp") + "/" + vhost
}

func (n *runningNode) connect(login, vhost string) *amqp.Connection {
	n.t.Helper()
	conn, err := amqp.Dial(n.url(login, vhost))
	brokertest.Must(n.t, err)
	n.t.Cleanup(func() { _ = conn.Close() }) // Its node may have stopped.
	return conn
}

// declare returns a channel of guest's on which the queues have been declared.
func (n *runningNode) declare(queues ...string) *amqp.Channel {
	ch, err := n.connect("guest:guest", "").Channel()
	brokertest.Must(n.t, err)
	for _, name := range queues {
		_, err := ch.QueueDeclare(name, true, false, false, false, nil)
		brokertest.Must(n.t, err)
	}
	return ch
}
