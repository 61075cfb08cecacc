package ctl

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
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

// path escapes names into a path of the API.
func path(collection string, names ...string) string {
	for _, name := range names {
		collection += "/" + url.PathEscape(name)
	}
	return collection
}

func (c *call) connect(s scope) (err error) {
	if c.client, err = c.target.Connect(); err != nil {
		return fail(exitUnavailable, "%v", err)
	}
	c.client.Timeout = c.timeout
	if c.node == "" {
		return nil
	}
	// A command meant for another broker must not act on this one.
	cluster, err := c.cluster()
	if err != nil {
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

func (c *call) cluster() (status admin.ClusterStatus, err error) {
	err = c.get("cluster", &status)
	return status, err
}

// nodeName returns the node that the command is about.
func (c *call) nodeName() (string, error) {
	if c.node == "" {
		cluster, err := c.cluster()
		if err != nil {
			return "", err
		}
		c.node = cluster.Node
	}
	return c.node, nil
}

// refusal is the node's answer as a Failure that still tells its status.
type refusal struct {
	*Failure
	status int
}

func (r refusal) Unwrap() error { return r.Failure }

func refusedWith(err error, status int) bool {
	r, ok := errors.AsType[refusal](err)
	return ok && r.status == status
}

func (c *call) send(r apiclient.Request, reply any) error {
	err := c.client.Send(c.cmd.Context(), r, reply)
	refused, answered := errors.AsType[*apiclient.Refusal](err)
	switch {
	case err == nil:
		return nil
	case errors.Is(err, context.DeadlineExceeded):
		return fail(exitTimeout, "operation %s timed out", c.cmd.Name())
	case !answered:
		return fail(exitUnavailable, "%v", err)
	}
	code := exitOther
	switch refused.Status {
	case http.StatusBadRequest, http.StatusRequestEntityTooLarge:
		code = exitData
	case http.StatusNotFound, http.StatusServiceUnavailable:
		code = exitUnavailable
	}
	return refusal{&Failure{code, refused.Error()}, refused.Status}
}

func (c *call) do(method, path string, body any) error {
	return c.send(apiclient.Request{Method: method, Path: path, Body: body}, nil)
}

func (c *call) get(path string, reply any) error {
	return c.send(apiclient.Request{Method: http.MethodGet, Path: path}, reply)
}

// remove succeeds if the thing is gone already.
func (c *call) remove(path string) error {
	if err := c.do(http.MethodDelete, path, nil); !refusedWith(err, http.StatusNotFound) {
		return err
	}
	return nil
}

// orMissing replaces the API's bare "Not Found".
func orMissing(err error, code int, format string, args ...any) error {
	if refusedWith(err, http.StatusNotFound) {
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

func (c *call) needVHost() error { return c.noVHost(c.get(path("vhosts", c.vhost), nil)) }

func (c *call) needUser(user string) error { return noUser(c.get(path("users", user), nil), user) }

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

func parseJSON(text string) (json.RawMessage, error) {
	var value json.RawMessage
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		return nil, fail(exitData, "Could not parse JSON: %v", err)
	}
	return value, nil
}
