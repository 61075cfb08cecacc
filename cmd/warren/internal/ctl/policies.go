package ctl

import (
	"encoding/json"
	"net/http"
	"strconv"

	"github.com/warrenmq/warren/cmd/warren/internal/apiclient"
)

// policyKind is policies or operator policies.
type policyKind struct{ word, route string }

func policyCommands() []command {
	flags := func(applyTo string) []flag {
		return []flag{
			{"priority", "0", "the highest of the policies that match applies"},
			{"apply-to", applyTo, "all, queues, classic_queues, quorum_queues, streams or exchanges"},
		}
	}
	plain, operator := policyKind{"policy", "policies"}, policyKind{"operator policy", "operator-policies"}
	return []command{
		{use: "set_policy NAME PATTERN JSON", summary: "Set a policy", run: plain.set, flags: flags("all")},
		{use: "clear_policy NAME", summary: "Delete a policy", run: plain.clear},
		{use: "set_operator_policy NAME PATTERN JSON", summary: "Set an operator policy", run: operator.set, flags: flags("queues")},
		{use: "clear_operator_policy NAME", summary: "Delete an operator policy", run: operator.clear},
	}
}

func (k policyKind) set(c *call, args []string) error {
	priority, err := strconv.Atoi(c.flag("priority"))
	if err != nil {
		return fail(exitUsage, "--priority is a whole number")
	}
	c.banner(`Setting %s "%s" for pattern "%s" to "%s" with priority "%d" for vhost "%s" ...`, k.word, args[0], args[1], args[2], priority, c.vhost)
	var definition json.RawMessage
	if err := json.Unmarshal([]byte(args[2]), &definition); err != nil {
		return fail(exitData, "Could not parse JSON: %v", err)
	}
	policy := object{"pattern": args[1], "definition": definition, "priority": priority, "apply-to": c.flag("apply-to")}
	return c.noVHost(c.do(http.MethodPut, apiclient.Path(k.route, c.vhost, args[0]), policy))
}

func (k policyKind) clear(c *call, args []string) error {
	c.banner(`Clearing %s "%s" on vhost "%s" ...`, k.word, args[0], c.vhost)
	if err := c.needVHost(); err != nil {
		return err
	}
	return c.remove(apiclient.Path(k.route, c.vhost, args[0]))
}
