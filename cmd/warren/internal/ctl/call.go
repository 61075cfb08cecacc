package ctl

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/cmd/warren/internal/apiclient"
)

// call is one run of a subcommand.
type call struct {
	*options
	cmd      *cobra.Command
	timeout  time.Duration
	client   *apiclient.Client
	writeErr error
}

type object = map[string]any

func (c *call) connect(s scope) (err error) {
	if c.client, err = c.target.Connect(); err != nil {
		return fail(exitUnavailable, "%v", err)
	}
	c.client.Timeout = c.timeout
	if c.node == "" {
		return nil
	}
	// A command meant for another broker must not act on this one.
	var cluster admin.ClusterStatus
	if err := c.get("cluster", &cluster); err != nil {
		return err
	}
	names := func(m admin.MemberStatus) bool { return m.Name == c.node }
	switch member := slices.ContainsFunc(cluster.Nodes, names); {
	case c.node == cluster.Node || !member && isUsualName(c.node):
		c.node = cluster.Node
	case !member:
		return fail(exitUnavailable, "this is node %s, and its cluster has no node %s", cluster.Node, c.node)
	case s == thisNode:
		return fail(exitUnavailable, "this is node %s: run the command on %s, or give its address with --url", cluster.Node, c.node)
	}
	return nil
}

// isUsualName reports whether RabbitMQ would give this name to a node on this machine.
func isUsualName(node string) bool {
	host, _ := os.Hostname() // Without it, the other names remain.
	short, _, _ := strings.Cut(host, ".")
	return slices.Contains([]string{"rabbit", "rabbit@localhost", "rabbit@" + host, "rabbit@" + short}, node)
}

// nodeName returns the node that the command is about.
func (c *call) nodeName() (string, error) {
	if c.node == "" {
		var cluster admin.ClusterStatus
		if err := c.get("cluster", &cluster); err != nil {
			return "", err
		}
		c.node = cluster.Node
	}
	return c.node, nil
}

// send makes a request, and gives its error the exit code that rabbitmqctl would.
func (c *call) send(method, path string, body, reply any, headers ...apiclient.Header) error {
	err := c.client.Do(c.cmd.Context(), method, path, body, reply, headers...)
	switch refusal, answered := errors.AsType[*apiclient.Refusal](err); {
	case err == nil:
		return nil
	case errors.Is(err, context.DeadlineExceeded):
		return fail(exitTimeout, "operation %s timed out", c.cmd.Name())
	case !answered, refusal.Status == http.StatusNotFound, refusal.Status == http.StatusServiceUnavailable:
		return &Failure{exitUnavailable, err}
	case refusal.Status == http.StatusBadRequest, refusal.Status == http.StatusRequestEntityTooLarge:
		return &Failure{exitData, err}
	}
	return &Failure{exitOther, err}
}

func (c *call) do(method, path string, body any) error { return c.send(method, path, body, nil) }

func (c *call) get(path string, reply any) error { return c.send(http.MethodGet, path, nil, reply) }

// remove succeeds if the thing is gone already.
func (c *call) remove(path string) error {
	if err := c.do(http.MethodDelete, path, nil); !apiclient.IsNotFound(err) {
		return err
	}
	return nil
}

// orMissing replaces the API's bare "Not Found".
func orMissing(err error, code int, format string, args ...any) error {
	if apiclient.IsNotFound(err) {
		return fail(code, format, args...)
	}
	return err
}

func (c *call) noVHost(err error) error {
	return orMissing(err, exitUnavailable, "Virtual host '%s' does not exist", c.vhost)
}

func noUser(err error, user string) error {
	return orMissing(err, exitNoUser, "User \"%s\" does not exist", user)
}

func (c *call) needVHost() error { return c.noVHost(c.get(apiclient.Path("vhosts", c.vhost), nil)) }

func (c *call) needUser(user string) error {
	return noUser(c.get(apiclient.Path("users", user), nil), user)
}

func (c *call) flag(name string) string { return c.cmd.Flags().Lookup(name).Value.String() }

func (c *call) switched(name string) bool { return c.flag(name) == "true" }

func (c *call) println(format string, args ...any) {
	if _, err := fmt.Fprintf(c.cmd.OutOrStdout(), format+"\n", args...); err != nil {
		c.writeErr = err
	}
}

func (c *call) printJSON(value any) error {
	out := json.NewEncoder(c.cmd.OutOrStdout())
	out.SetEscapeHTML(false)
	return out.Encode(value)
}

// banner says what is about to be done, unless a program is reading.
func (c *call) banner(format string, args ...any) {
	if !c.quiet && !c.silent && c.formatter != "json" && c.formatter != "csv" {
		c.println(format, args...)
	}
}

// succeed prints the outcome of a check.
func (c *call) succeed(format string, args ...any) error {
	if c.formatter == "json" {
		return c.printJSON(object{"result": "ok", "message": fmt.Sprintf(format, args...)})
	}
	if !c.silent {
		c.println(format, args...)
	}
	return nil
}
