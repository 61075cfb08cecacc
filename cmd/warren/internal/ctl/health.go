package ctl

import (
	"cmp"
	"errors"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/cmd/warren/internal/apiclient"
	"github.com/warrenmq/warren/internal/clock"
)

const pollInterval = 50 * time.Millisecond

// check is a health check of the API. Its texts have {node}, and {} for the argument.
type check struct{ use, summary, route, banner, success string }

func healthCommands() []command {
	commands := []command{
		{use: "check_port_connectivity", summary: "Fail unless every listener accepts a connection", run: checkPorts, scope: thisNode},
		{use: "acknowledge_losses", summary: "Acknowledge the messages lost to damaged files, so that check_damage passes", run: acknowledgeLosses},
		{use: "await_startup", summary: "Wait until the node serves", run: awaitStartup, scope: unconnected},
		{
			use: "wait [PID_FILE]", summary: "Wait until the node serves; the file and --pid are not needed", run: awaitStartup, scope: unconnected,
			flags: []flag{{"pid", emptyText, "not needed"}},
		},
	}
	for _, k := range []check{
		{"ping", "Fail unless the node answers", "version", "Will ping {node}.", "Ping succeeded"},
		{"node_health_check", "Fail unless the node answers", "version", "Checking health of node {node} ...", "Health check passed"},
		{
			"check_running", "Fail unless the node is in service", "health/checks/is-in-service",
			"Checking if RabbitMQ is running on node {node} ...", "RabbitMQ on node {node} is fully booted and running",
		},
		{
			"check_local_alarms", "Fail if this node has an alarm", "health/checks/local-alarms",
			"Asking node {node} to report any local resource alarms ...", "Node {node} reported no local alarms",
		},
		{
			"check_alarms", "Fail if any node has an alarm", "health/checks/alarms",
			"Asking node {node} to report any known resource alarms ...", "Node {node} reported no alarms, local or clusterwide",
		},
		{
			"check_damage", "Fail if messages were lost to damaged files, or a repair waits", "health/checks/damage",
			"Asking node {node} to report any damage to message files ...", "Node {node} reported no damage in the cluster",
		},
		{
			"check_virtual_hosts", "Fail if the node is cut off from the majority", "health/checks/virtual-hosts",
			"Checking if all vhosts are running on node {node} ...", "Node {node} reported all virtual hosts as running",
		},
		{
			"check_port_listener PORT", "Fail unless the node listens on a port", "health/checks/port-listener/{}",
			"Asking node {node} if there's an active listener on port {} ...", "A listener for port {} is running on node {node}.",
		},
		{
			"check_protocol_listener PROTOCOL", "Fail unless the node listens for a protocol", "health/checks/protocol-listener/{}",
			"Asking node {node} if there's an active listener for protocol {} ...", "A listener for protocol {} is running on node {node}.",
		},
		{
			"check_if_node_is_quorum_critical", "Fail if stopping the node would leave a queue without a majority", "health/checks/node-is-quorum-critical",
			"Checking if node {node} is critical for quorum of any queues/streams ...", "Node {node} reported no queues/streams with minimum quorum",
		},
	} {
		commands = append(commands, command{use: k.use, summary: k.summary, run: k.run, scope: thisNode})
	}
	return commands
}

func (k check) run(c *call, args []string) error {
	node, err := c.nodeName()
	if err != nil {
		return err
	}
	argument := strings.Join(args, "")
	fill := strings.NewReplacer("{node}", node, "{}", argument).Replace
	c.banner("%s", fill(k.banner))
	if err := c.get(strings.ReplaceAll(k.route, "{}", url.PathEscape(argument)), nil); err != nil {
		return err
	}
	return c.succeed("%s", fill(k.success))
}

func acknowledgeLosses(c *call, _ []string) error {
	c.banner("Acknowledging the messages lost to damaged files ...")
	return c.do(http.MethodDelete, "damage/losses", nil)
}

func (c *call) nodeDetails() (node admin.Node, err error) {
	name, err := c.nodeName()
	if err == nil {
		err = c.get(apiclient.Path("nodes", name), &node)
	}
	return node, err
}

func checkPorts(c *call, _ []string) error {
	node, err := c.nodeDetails()
	if err != nil {
		return err
	}
	c.banner("Testing TCP connections to all active listeners on node %s ...", node.Name)
	var ports []string
	for _, l := range node.Listeners {
		port := strconv.Itoa(l.Port)
		dialer := net.Dialer{Timeout: c.timeout}
		conn, err := dialer.DialContext(c.cmd.Context(), "tcp", net.JoinHostPort(cmp.Or(c.client.Host(), localHost(l.Address)), port))
		if err != nil {
			return fail(exitUnavailable, "Connection to port %s on node %s failed: %v", port, node.Name, err)
		}
		_ = conn.Close()
		ports = append(ports, port)
	}
	return c.succeed("Successfully connected to ports %s on node %s", strings.Join(ports, ", "), node.Name)
}

// localHost returns where this machine reaches a listener. Go's on "::" take IPv4 too.
func localHost(listening string) string {
	if net.ParseIP(listening).IsUnspecified() {
		return "127.0.0.1"
	}
	return listening
}

func awaitStartup(c *call, _ []string) error {
	if c.wait == "" {
		c.timeout = 5 * time.Minute
	}
	for deadline := time.Now().Add(c.timeout); ; {
		err := c.connect(thisNode)
		if err == nil {
			err = c.get("health/checks/is-in-service", nil)
		}
		if failure, failed := errors.AsType[*Failure](err); !failed || failure.Code != exitUnavailable {
			return err
		}
		if time.Now().After(deadline) {
			return fail(exitTimeout, "operation %s timed out: %v", c.cmd.Name(), err)
		}
		if !clock.Sleep(c.cmd.Context(), pollInterval) {
			return err
		}
	}
}
