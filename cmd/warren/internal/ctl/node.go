package ctl

import (
	"net/http"
	"strconv"
	"strings"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/cmd/warren/internal/apiclient"
	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/internal/version"
)

func nodeCommands() []command {
	return []command{
		{use: "status", summary: "Show the node", run: status},
		{use: "cluster_status", summary: "Show the cluster's nodes", run: clusterStatus},
		{use: "version", summary: "Print the RabbitMQ version that Warren answers as", run: printVersion, scope: unconnected},
		{use: "set_cluster_name NAME", summary: "Rename the cluster", run: setClusterName},
		{use: "set_vm_memory_high_watermark FRACTION|absolute [SIZE]", summary: "Move the memory alarm until the node restarts", run: setWatermark},
		{use: "set_disk_free_limit SIZE|mem_relative [FRACTION]", summary: "Move the disk alarm until the node restarts", run: setDiskLimit},
		{use: "stop_app", summary: "Take the node out of service, as `warren cluster drain` does", run: stopApp},
		{use: "start_app", summary: "Put the node back in service", run: startApp},
		{
			use: "reset", summary: "Say how to reset a node, and fail", scope: unconnected,
			run: notOnline("to reset a node, take it out of its cluster with `warren cluster remove`, stop it and delete its data directory"),
		},
		{
			use: "join_cluster NODE", summary: "Say how to join a cluster, and fail", scope: unconnected,
			run: notOnline("to join a cluster, run `warren cluster add` on a member, then start this node on an empty data directory with --cluster and --peers"),
		},
	}
}

// notOnline refuses what Warren does only when a node starts. Succeeding would
// leave a script believing that it had a cluster.
func notOnline(how string) func(*call, []string) error {
	return func(*call, []string) error { return fail(exitOther, "a running node cannot do this: %s", how) }
}

func printVersion(c *call, _ []string) error {
	if c.formatter == "json" {
		return c.printJSON(object{"result": "ok", "value": version.RabbitMQ})
	}
	c.println("%s", version.RabbitMQ)
	return nil
}

func setClusterName(c *call, args []string) error {
	c.banner("Setting cluster name to %s ...", args[0])
	return c.do(http.MethodPut, "cluster-name", object{"name": args[0]})
}

// atNode announces and makes a change to the node that is meant.
func (c *call) atNode(banner, method, collection, part string, body any) error {
	node, err := c.nodeName()
	if err != nil {
		return err
	}
	c.banner("%s", strings.Replace(banner, "{node}", node, 1))
	return c.do(method, apiclient.Path(collection, node, part), body)
}

func stopApp(c *call, _ []string) error {
	return c.atNode("Stopping rabbit application on node {node} ...", http.MethodPut, "cluster/nodes", "drained", nil)
}

func startApp(c *call, _ []string) error {
	return c.atNode("Starting node {node} ...", http.MethodDelete, "cluster/nodes", "drained", nil)
}

// parseThreshold reads VALUE, or KEYWORD VALUE for the other kind of value.
func parseThreshold(args []string, keyword string, keywordIsAbsolute bool) (t settings.Threshold, err error) {
	withKeyword, value := len(args) == 2, args[len(args)-1]
	if withKeyword != (args[0] == keyword) {
		return t, fail(exitUsage, "give one value, or %s and a value", keyword)
	}
	if withKeyword == keywordIsAbsolute {
		if t.Bytes, err = settings.ParseSize(value); err != nil {
			return t, fail(exitUsage, "%v", err)
		}
		return t, nil
	}
	t.Relative, err = strconv.ParseFloat(value, 64)
	if inRange := t.Relative >= 0 && t.Relative <= 1000; err != nil || !inRange {
		return t, fail(exitUsage, "%q is not a fraction of memory such as 0.6", value)
	}
	return t, nil
}

func setWatermark(c *call, args []string) error {
	t, err := parseThreshold(args, "absolute", true)
	if err != nil {
		return err
	}
	banner := "Setting memory threshold on {node} to " + args[len(args)-1] + " ..."
	return c.atNode(banner, http.MethodPut, "nodes", "limits", admin.ResourceLimits{Memory: &t})
}

func setDiskLimit(c *call, args []string) error {
	t, err := parseThreshold(args, "mem_relative", false)
	if err != nil {
		return err
	}
	banner := "Setting disk free limit on {node} to " + args[len(args)-1] + " ..."
	return c.atNode(banner, http.MethodPut, "nodes", "limits", admin.ResourceLimits{Disk: &t})
}
