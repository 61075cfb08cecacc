package ctl

import (
	"fmt"
	"strconv"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/cmd/warren/internal/plugins"
)

func (c *call) section(title string, lines ...string) {
	c.println("\n%s\n", title)
	if len(lines) == 0 {
		lines = []string{"(none)"}
	}
	for _, line := range lines {
		c.println("%s", printable(line))
	}
}

func alarms(n admin.Node) (lines []string) {
	if n.MemoryAlarm {
		lines = append(lines, "Memory alarm on node "+n.Name)
	}
	if n.DiskAlarm {
		lines = append(lines, "Free disk space alarm on node "+n.Name)
	}
	return lines
}

func gigabytes(bytes int64) string { return fmt.Sprintf("%.4f gb", float64(bytes)/1e9) }

func status(c *call, _ []string) error {
	n, err := c.nodeDetails()
	if err != nil {
		return err
	}
	if n.NodeStats == nil {
		return fail(exitUnavailable, "node %s is not running", n.Name)
	}
	if c.formatter == "json" {
		pid, _ := strconv.Atoi(n.ProcessID) // The node wrote it from a number.
		return c.printJSON(object{
			"pid": pid, "uptime": n.Uptime / 1000, "is_under_maintenance": n.Draining, "rabbitmq_version": n.RabbitMQVersion,
			"product_name": "Warren", "product_version": n.Version, "active_plugins": plugins.Names(),
			"data_directory": n.DataDir, "config_files": append([]string{}, n.ConfigFiles...), "alarms": append([]string{}, alarms(n)...),
			"memory": object{"total": object{"rss": n.MemoryUsed}}, "vm_memory_high_watermark_limit": n.MemoryLimit,
			"disk_free": n.DiskFree, "disk_free_limit": n.DiskLimit, "listeners": n.Listeners,
			"file_descriptors": object{"total_used": n.FilesUsed, "total_limit": n.FilesLimit}, "totals": object{"connection_count": n.Connections},
		})
	}
	c.banner("Status of node %s ...", n.Name)
	c.section("Runtime",
		"OS PID: "+n.ProcessID, fmt.Sprint("Uptime (seconds): ", n.Uptime/1000), fmt.Sprint("Is under maintenance?: ", n.Draining),
		"Warren version: "+n.Version, "RabbitMQ version: "+n.RabbitMQVersion, "Node name: "+n.Name)
	c.section("Data directory", "Node data directory: "+n.DataDir)
	c.section("Config files", n.ConfigFiles...)
	c.section("Alarms", alarms(n)...)
	c.section("Memory", "Total memory used: "+gigabytes(n.MemoryUsed), "Memory high watermark setting: "+gigabytes(n.MemoryLimit))
	c.section("File Descriptors", fmt.Sprintf("Total: %d, limit: %d", n.FilesUsed, n.FilesLimit))
	c.section("Free Disk Space", "Low free disk space watermark: "+gigabytes(n.DiskLimit), "Free disk space: "+gigabytes(n.DiskFree))
	c.section("Totals", fmt.Sprint("Connection count: ", n.Connections))
	var listeners []string
	for _, l := range n.Listeners {
		listeners = append(listeners, fmt.Sprintf("Interface: %s, port: %d, protocol: %s", l.Address, l.Port, l.Protocol))
	}
	c.section("Listeners", listeners...)
	return nil
}

func clusterStatus(c *call, _ []string) error {
	asked, err := c.nodeName()
	if err != nil {
		return err
	}
	var cluster struct{ Name string }
	if err := c.get("cluster-name", &cluster); err != nil {
		return err
	}
	var nodes []admin.Node
	if err := c.get("nodes", &nodes); err != nil {
		return err
	}
	all, running, alarmed := []string{}, []string{}, []string{}
	var versions, maintenance []string
	for _, n := range nodes {
		if all = append(all, n.Name); n.NodeStats == nil {
			continue
		}
		running, alarmed = append(running, n.Name), append(alarmed, alarms(n)...)
		versions = append(versions, fmt.Sprintf("%s: Warren %s as RabbitMQ %s", n.Name, n.Version, n.RabbitMQVersion))
		state := "not under maintenance"
		if n.Draining {
			state = "marked for maintenance"
		}
		maintenance = append(maintenance, fmt.Sprintf("Node: %s, status: %s", n.Name, state))
	}
	if c.formatter == "json" {
		return c.printJSON(object{"cluster_name": cluster.Name, "disk_nodes": all, "running_nodes": running, "alarms": alarmed, "partitions": object{}})
	}
	c.banner("Cluster status of node %s ...", asked)
	c.section("Basics", "Cluster name: "+cluster.Name)
	c.section("Disk Nodes", all...)
	c.section("Running Nodes", running...)
	c.section("Versions", versions...)
	c.section("Maintenance status", maintenance...)
	c.section("Alarms", alarmed...)
	c.section("Network Partitions")
	return nil
}
