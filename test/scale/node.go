//go:build linux

package main

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Each node has one port for each of these.
const (
	amqpPort = iota
	httpPort
	metricsPort
	peerPort
	delayedPeerPort
	streamPort
	portsPerNode
)

// clockTick is the unit of CPU time in /proc.
const clockTick = 10 * time.Millisecond

// node is one broker, across its restarts.
type node struct {
	*trial
	name      string
	firstPort int
	env       []string
	wrapper   []string   // A command that ends by running its arguments, such as prlimit.
	memoryCap int        // In bytes, or 0.
	dialAt    int        // The port at which its peers reach it.
	syncs     *syncDelay // Nil if its disk is left as it is.
	starts    int

	process *os.Process // Nil while it is down.
	exited  chan struct{}
	pastCPU time.Duration // Of its earlier processes.
}

// startNodes starts one node on its own, or a cluster.
func (t *trial) startNodes(count int, options ...func(*node)) []*node {
	var nodes []*node
	for i := range count {
		nodes = append(nodes, t.newNode(i, options...))
	}
	if count > 1 {
		for _, n := range nodes {
			n.setPeers(nodes)
		}
	}
	t.mu.Lock()
	t.nodes = nodes
	t.mu.Unlock()
	start(nodes...)
	return nodes
}

func (t *trial) newNode(number int, options ...func(*node)) *node {
	n := &node{trial: t, name: fmt.Sprint("n", number), firstPort: t.port + number*portsPerNode, dialAt: peerPort}
	n.env = []string{
		"WARREN_DATA=" + n.dataDir(), "WARREN_AMQP=" + n.address(amqpPort), "WARREN_HTTP=" + n.address(httpPort),
		"WARREN_METRICS=" + n.address(metricsPort), "WARREN_STREAM=" + n.address(streamPort),
	}
	for _, option := range options {
		option(n)
	}
	return n
}

func (n *node) setPeers(members []*node) {
	var peers []string
	for _, member := range members {
		peers = append(peers, member.name+"="+member.address(member.dialAt))
	}
	n.env = append(n.env, "WARREN_NODE="+n.name, "WARREN_CLUSTER="+n.address(peerPort),
		"WARREN_PEERS="+strings.Join(peers, ","), "WARREN_CLUSTER_SECRET="+n.secret)
}

func (n *node) address(port int) string { return fmt.Sprint("127.0.0.1:", n.firstPort+port) }
func (n *node) dataDir() string         { return filepath.Join(n.dir, n.name) }
func (n *node) logPath() string         { return fmt.Sprintf("%s-%d.log", n.dataDir(), n.starts) }

// start returns once all the nodes serve.
func start(nodes ...*node) {
	for _, n := range nodes {
		n.must(n.launch())
	}
	for _, n := range nodes {
		for {
			log, err := os.ReadFile(n.logPath())
			n.must(err)
			if bytes.Contains(log, []byte("Server startup complete")) {
				break
			}
			select {
			case <-n.exited:
				n.must(fmt.Errorf("%s did not start", n.name))
			case <-time.After(5 * time.Millisecond):
			}
		}
	}
}

func (n *node) launch() error {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.starts++
	log, err := os.Create(n.logPath())
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }() // Only the child writes to it.
	words := append(slices.Clone(n.wrapper), n.binary, "serve")
	cmd := exec.Command(words[0], words[1:]...)
	cmd.Env, cmd.Stdout, cmd.Stderr = n.env, log, log
	if n.syncs != nil {
		err = n.syncs.start(cmd)
	} else {
		err = cmd.Start()
	}
	if err != nil {
		return err
	}
	exited := make(chan struct{})
	n.process, n.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait() // It only ever ends by a signal or a failure, which its clients report.
		close(exited)
	}()
	if n.memoryCap > 0 {
		go n.enforceCap(cmd.Process.Pid, exited)
	}
	return nil
}

// kill is kill -9.
func (n *node) kill() {
	n.pastCPU = n.cpu()
	n.mu.Lock()
	defer n.mu.Unlock()
	n.killLocked()
}

func (n *node) killLocked() {
	if n.process != nil {
		_ = n.process.Kill() // It may have exited.
		<-n.exited
		n.process = nil
	}
}

// proc returns one of the process's files in /proc, or nothing while the node is down.
func (n *node) proc(file string) string {
	n.mu.Lock()
	process := n.process
	n.mu.Unlock()
	if process == nil {
		return ""
	}
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/%s", process.Pid, file))
	n.must(err)
	return string(text)
}

func (n *node) procValue(file, key string) (value int) {
	_, rest, _ := strings.Cut(n.proc(file), key+":")
	_, err := fmt.Sscan(rest, &value)
	n.must(err)
	return value
}

func (n *node) cpu() time.Duration {
	total := n.pastCPU
	if _, afterName, running := strings.Cut(n.proc("stat"), ") "); running {
		for _, field := range strings.Fields(afterName)[11:13] { // User and system time.
			ticks, err := strconv.Atoi(field)
			n.must(err)
			total += time.Duration(ticks) * clockTick
		}
	}
	return total
}

// api calls the HTTP API, which must agree.
func (n *node) api(method, path string, body []byte) []byte {
	return n.request(method, "http://guest:guest@"+n.address(httpPort)+"/api/"+path, body)
}

func (n *node) request(method, url string, body []byte) []byte {
	request, err := http.NewRequest(method, url, bytes.NewReader(body))
	n.must(err)
	request.Header.Set("Content-Type", "application/json")
	request.Close = true // The node may be killed before the next.
	response, err := http.DefaultClient.Do(request)
	n.must(err)
	answer, err := io.ReadAll(response.Body)
	n.must(err)
	n.must(response.Body.Close())
	if response.StatusCode >= http.StatusMultipleChoices {
		n.must(fmt.Errorf("%s %s: %s: %s", method, request.URL.Path, response.Status, answer))
	}
	return answer
}

// metric sums a Prometheus metric over its labels.
func (n *node) metric(name string) int {
	var sum float64
	found := false
	for line := range strings.Lines(string(n.request(http.MethodGet, "http://"+n.address(metricsPort)+"/metrics", nil))) {
		if strings.HasPrefix(line, name+" ") || strings.HasPrefix(line, name+"{") {
			fields := strings.Fields(line)
			value, err := strconv.ParseFloat(fields[len(fields)-1], 64)
			n.must(err)
			sum, found = sum+value, true
		}
	}
	if !found {
		n.must(fmt.Errorf("%s has no metric %s", n.name, name))
	}
	return int(sum)
}
