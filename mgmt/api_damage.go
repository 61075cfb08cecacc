package mgmt

import (
	"fmt"
	"strings"

	"github.com/warrenmq/warren/broker/admin"
)

// namedInReason is how many findings a failed check spells out. Its lists have the rest.
const namedInReason = 10

func damageRoutes() []route {
	return []route{
		get("damage", management, showDamage, "Show the messages lost to damaged files, and the repairs that wait").returns(admin.DamageStatus{}),
		remove("damage/losses", administrator, acknowledgeLosses, "Acknowledge the messages lost to damaged files"),
	}
}

// visibleDamage also reports whether there is any, visible or not.
func visibleDamage(c *call) (status admin.DamageStatus, found bool) {
	status = c.service.DamageStatus(c.ctx)
	found = len(status.Losses)+len(status.Waiting) > 0
	visible := c.service.OwnVHosts(c.user.Name)
	if visible.All = monitoring.heldBy(c.user); !visible.All {
		status.Waiting = status.Waiting[:0]
	}
	status.Losses = append([]admin.Loss{}, filter(status.Losses, func(l admin.Loss) bool { return visible.Has(l.VHost) })...)
	return status, found
}

func showDamage(c *call) (any, error) {
	status, _ := visibleDamage(c)
	return status, nil
}

func acknowledgeLosses(c *call) (any, error) {
	return done(c.service.AcknowledgeLosses(c.ctx, c.actor()))
}

func checkDamage(c *call) (verdict, error) {
	status, found := visibleDamage(c)
	if !found {
		return verdict{}, nil
	}
	var findings []string
	for _, l := range status.Losses {
		queue := fmt.Sprintf("queue '%s' in vhost '%s'", l.Name, l.VHost)
		if l.Name == "" {
			queue = "further queues"
		}
		if l.Messages > 0 {
			findings = append(findings, fmt.Sprintf("%s lost %d messages", queue, l.Messages))
		}
		if l.Keys {
			findings = append(findings, queue+" may have forgotten deduplication keys")
		}
	}
	for _, r := range status.Waiting {
		findings = append(findings, strings.TrimSuffix(fmt.Sprintf("%s on %s waits for a repair: %s", r.Shard, r.Node, r.Stalled), ": "))
	}
	if more := len(findings) - namedInReason; more > 0 {
		findings = append(findings[:namedInReason], fmt.Sprintf("and %d more", more))
	}
	reason := strings.TrimSuffix("Message files are damaged: "+strings.Join(findings, "; "), ": ")
	return verdict{Reason: reason, Losses: status.Losses[:min(len(status.Losses), maxPageSize)], Waiting: status.Waiting}, nil
}
