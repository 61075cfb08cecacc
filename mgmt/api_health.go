package mgmt

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/internal/settings"
)

func healthRoutes() []route {
	// Checks take no slot: a busy API must not get a healthy node restarted.
	check := func(path string, test func(*call) (verdict, error), summary string) route {
		return get(path, management, func(c *call) (any, error) {
			v, err := test(c)
			code := http.StatusOK
			if v.Status = "ok"; v.Reason != "" {
				code, v.Status = http.StatusServiceUnavailable, "failed"
			}
			return responder(func(w http.ResponseWriter) { _ = writeJSON(w, code, v) }), err
		}, summary).returns(verdict{}).answers(200, 503).asLight()
	}
	return []route{
		check("health/checks/alarms", checkAlarms, "Fail if any node has a resource alarm"),
		check("health/checks/local-alarms", checkLocalAlarms, "Fail if this node has a resource alarm"),
		check("health/checks/virtual-hosts", checkMajority, "Fail if this node is cut off from the majority"),
		check("health/checks/port-listener/{port}", checkPort, "Fail unless this node listens on a port"),
		check("health/checks/protocol-listener/{protocols}", checkProtocols, "Fail unless this node listens for all of some protocols"),
		check("health/checks/certificate-expiration/{within}/{unit}", checkCertificates, "Fail if a certificate runs out within so many days, weeks, months or years"),
		check("health/checks/node-is-quorum-critical", checkQuorumCritical, "Fail if stopping this node would leave a queue without a majority"),
		check("health/checks/damage", checkDamage, "Fail if messages were lost to damaged files and nobody has acknowledged it, or a repair waits"),
		check("health/checks/is-in-service", checkInService, "Fail if this node is cut off or drained"),
		check("health/checks/below-node-connection-limit", checkConnectionLimit, "Fail if this node can take no more connections"),
		check("health/checks/ready-to-serve-clients", checkReady, "Fail unless this node is in service, listening and below its connection limit"),
		check("healthchecks/node", checkMajority, "Fail if this node is cut off from the majority"),
		check("aliveness-test/{vhost}", checkMajority, "Fail if this node is cut off from the majority"),
	}
}

// verdict is a failure if it has a Reason.
type verdict struct {
	Status string `json:"status"`
	Reason string `json:"reason,omitempty"`

	Alarms    []admin.Alarm          `json:"alarms,omitempty"`
	Queues    []admin.CriticalQueue  `json:"queues,omitempty"`
	Losses    []admin.Loss           `json:"losses,omitempty"`
	Waiting   []admin.DamagedReplica `json:"waiting,omitempty"`
	Port      int                    `json:"port,omitempty"`
	Ports     []int                  `json:"ports,omitempty"`
	Protocols []string               `json:"protocols,omitempty"`
	// Missing is a port's number, or protocols with commas between them.
	Missing any `json:"missing,omitempty"`
}

func alarmVerdict(alarms []admin.Alarm, where string) (verdict, error) {
	if len(alarms) == 0 {
		return verdict{}, nil
	}
	return verdict{Reason: "There are alarms in effect " + where, Alarms: alarms}, nil
}

func checkAlarms(c *call) (verdict, error) {
	return alarmVerdict(c.service.Health().Alarms, "in the cluster")
}

func checkLocalAlarms(c *call) (verdict, error) {
	local := func(a admin.Alarm) bool { return a.Node == c.service.NodeName() }
	return alarmVerdict(filter(c.service.Health().Alarms, local), "on the node")
}

func checkMajority(c *call) (verdict, error) {
	if c.service.Health().Isolated {
		return verdict{Reason: "This node cannot reach a majority of the cluster"}, nil
	}
	return verdict{}, nil
}

func checkInService(c *call) (verdict, error) {
	if c.service.Health().Draining {
		return verdict{Reason: "This node is drained"}, nil
	}
	return checkMajority(c)
}

func checkConnectionLimit(c *call) (verdict, error) {
	if limit := c.settings.Protocol.MaxConnections; limit > 0 && c.service.Health().Connections >= int64(limit) {
		return verdict{Reason: fmt.Sprintf("This node has reached its limit of %d connections", limit)}, nil
	}
	return verdict{}, nil
}

func checkReady(c *call) (verdict, error) {
	if !slices.ContainsFunc(c.service.Health().Listeners, func(l admin.Listener) bool {
		return strings.HasPrefix(l.Protocol, "amqp") || strings.HasPrefix(l.Protocol, "stream")
	}) {
		return verdict{Reason: "This node has no listener for clients"}, nil
	}
	if v, err := checkInService(c); v.Reason != "" {
		return v, err
	}
	return checkConnectionLimit(c)
}

func checkPort(c *call) (verdict, error) {
	port, err := strconv.ParseUint(c.param("port"), 10, 16)
	if err != nil {
		return verdict{}, badRequest("Invalid port")
	}
	var ports []int
	for _, l := range c.service.Health().Listeners {
		ports = append(ports, l.Port)
	}
	if slices.Contains(ports, int(port)) {
		return verdict{Port: int(port)}, nil
	}
	return verdict{Reason: "No active listener", Missing: port, Ports: ports}, nil
}

func checkProtocols(c *call) (verdict, error) {
	var active, absent []string
	for _, l := range c.service.Health().Listeners {
		active = append(active, l.Protocol)
	}
	aliases := map[string]string{
		"amqp091": "amqp", "amqp0-9-1": "amqp", "amqps": "amqp/ssl", "amqp091/ssl": "amqp/ssl",
		"streams": "stream", "stream/tls": "stream/ssl", "management": "http", "prometheus": "http/prometheus",
	}
	for protocol := range strings.SplitSeq(strings.ToLower(c.param("protocols")), ",") {
		if !slices.Contains(active, protocol) && !slices.Contains(active, aliases[protocol]) {
			absent = append(absent, protocol)
		}
	}
	if absent == nil {
		return verdict{}, nil
	}
	return verdict{Reason: "No active listener", Missing: strings.Join(absent, ","), Protocols: active}, nil
}

func checkCertificates(c *call) (verdict, error) {
	days, known := map[string]int{"days": 1, "weeks": 7, "months": 30, "years": 365}[c.param("unit")]
	count, err := strconv.ParseUint(c.param("within"), 10, 16)
	if !known || err != nil {
		return verdict{}, badRequest("give a number and one of days, weeks, months or years")
	}
	s := c.settings
	deadline := s.Clock.Now().AddDate(0, 0, int(count)*days)
	for _, l := range []settings.Listeners{s.AMQP, s.Stream, s.HTTP, s.Metrics} {
		if len(l.Secure) == 0 {
			continue
		}
		if expiry, err := s.CertificateExpiry(l); err != nil {
			return verdict{Reason: err.Error()}, nil
		} else if expiry.Before(deadline) {
			return verdict{Reason: fmt.Sprintf("The certificate on %s expires at %s", l.Secure[0], expiry.Format(time.RFC3339))}, nil
		}
	}
	return verdict{}, nil
}

func checkQuorumCritical(c *call) (verdict, error) {
	critical := c.service.QuorumCritical(c.ctx)
	if len(critical) == 0 {
		return verdict{}, nil
	}
	visible := c.service.OwnVHosts(c.user.Name)
	visible.All = monitoring.heldBy(c.user)
	critical = filter(critical, func(q admin.CriticalQueue) bool { return visible.Has(q.VHost) })
	return verdict{
		Reason: "There are quorum queues that would lose their quorum if the target node is shut down",
		Queues: critical[:min(len(critical), maxPageSize)],
	}, nil
}
