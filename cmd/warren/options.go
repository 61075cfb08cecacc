package main

import (
	"fmt"
	"io"
	"log/slog"
	"net"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/internal/settings"
)

// serveConfig is what the options of serve add up to.
type serveConfig struct {
	settings.Settings
	logLevel slog.Level
	logJSON  bool
}

// option is a flag of serve, which can also be given as a WARREN_ variable.
type option struct {
	name, shown, usage string
	apply              func(value string) error
}

func (o option) variable() string {
	return "WARREN_" + strings.ToUpper(strings.ReplaceAll(o.name, "-", "_"))
}

// options lists what changes c. Each shows c's present value as its default.
func (c *serveConfig) options() []option {
	text := func(name, usage string, to *string) option {
		return option{name, *to, usage, func(value string) error { *to = value; return nil }}
	}
	listener := func(name, whom string, l *settings.Listeners) option {
		return option{name, strings.Join(l.Plain, ","), "`HOST:PORT` for " + whom + "; several with commas, or off", func(value string) (err error) {
			l.Plain, err = parseAddresses(value)
			return err
		}}
	}
	return []option{
		text("data", "`directory` for everything that the node stores", &c.DataDir),
		listener("amqp", "AMQP 0-9-1 clients", &c.AMQP),
		listener("stream", "stream clients", &c.Stream),
		listener("http", "the management API and UI", &c.HTTP),
		listener("metrics", "Prometheus", &c.Metrics),
		text("node", "this node's `name`", &c.Cluster.Node),
		{"cluster", "", "`HOST:PORT` for the other nodes, or off", c.setClusterAddress},
		{"peers", "", "the cluster's members, as `NAME=HOST:PORT,...`", c.setPeers},
		{"cluster-secret-file", "", "`file` that holds the cluster's secret", c.readSecret},
		text("cluster-secret", "the `secret` that all nodes share; other users can see a flag, so prefer the variable or the file", &c.Cluster.Secret),
		text("definitions", "definitions `file`, or directory of files, to import at each start", &c.DefinitionsPath),
		{"log-level", "info", "`level`: debug, info, warn or error", c.setLogLevel},
		{"log-format", "text", "`format`: text or json", c.setLogFormat},
	}
}

// applyOptions applies the environment and then the flags, so that flags win.
// An empty variable counts as unset.
func (c *serveConfig) applyOptions(cmd *cobra.Command) error {
	for _, o := range c.options() {
		if value := os.Getenv(o.variable()); value != "" && !cmd.Flags().Changed(o.name) {
			if err := o.apply(value); err != nil {
				return fmt.Errorf("%s: %w", o.variable(), err)
			}
		}
	}
	for _, o := range c.options() {
		if flag := cmd.Flags().Lookup(o.name); flag.Changed {
			if err := o.apply(flag.Value.String()); err != nil {
				return fmt.Errorf("--%s: %w", o.name, err)
			}
		}
	}
	if c.DataDir == "" {
		return fmt.Errorf("--data: the data directory cannot be empty")
	}
	return nil
}

func parseAddresses(list string) ([]string, error) {
	if list == "off" {
		return nil, nil
	}
	addresses := strings.Split(list, ",")
	for i := range addresses {
		addresses[i] = strings.TrimSpace(addresses[i])
		if err := checkAddress(addresses[i]); err != nil {
			return nil, err
		}
	}
	return addresses, nil
}

func checkAddress(address string) error {
	_, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return fmt.Errorf("%q is not HOST:PORT, such as 127.0.0.1:5672, or :5672 for every interface", address)
	}
	return nil
}

func (c *serveConfig) setClusterAddress(address string) error {
	if address == "off" {
		c.Cluster.Listen = ""
		return nil
	}
	c.Cluster.Listen = address
	return checkAddress(address)
}

func (c *serveConfig) setPeers(list string) error {
	c.Cluster.Peers = nil
	for entry := range strings.SplitSeq(list, ",") {
		name, address, _ := strings.Cut(strings.TrimSpace(entry), "=")
		if name == "" || checkAddress(address) != nil {
			return fmt.Errorf("%q is not NAME=HOST:PORT", entry)
		}
		c.Cluster.Peers = append(c.Cluster.Peers, settings.Peer{Name: name, Address: address})
	}
	return nil
}

func (c *serveConfig) readSecret(path string) error {
	content, err := os.ReadFile(path)
	c.Cluster.Secret = strings.TrimSpace(string(content))
	return err
}

func (c *serveConfig) setLogLevel(level string) error {
	if level == "warning" {
		level = "warn"
	}
	if c.logLevel.UnmarshalText([]byte(level)) != nil {
		return fmt.Errorf("%q is not debug, info, warn or error", level)
	}
	return nil
}

func (c *serveConfig) setLogFormat(format string) error {
	if c.logJSON = format == "json"; !c.logJSON && format != "text" {
		return fmt.Errorf("%q is not text or json", format)
	}
	return nil
}

func (c *serveConfig) logger(out io.Writer, level slog.Level) *slog.Logger {
	options := &slog.HandlerOptions{Level: level}
	if c.logJSON {
		return slog.New(slog.NewJSONHandler(out, options))
	}
	return slog.New(slog.NewTextHandler(out, options))
}
