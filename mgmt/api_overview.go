package mgmt

import (
	"runtime"
	"strconv"
	"time"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/internal/version"
)

const (
	maxSamples   = 3601
	maxSampleAge = 24 * time.Hour
)

func overviewRoutes() []route {
	return []route{
		get("overview", management, using(readHistory, showOverview), "Sum up the cluster").returns(overview{}).takes(historyParameters...).forWatchers(),
		getList("nodes", monitoring, findNodes, "List the nodes"),
		getOne("nodes/{node}", monitoring, findNodes, "Show a node"),
		putJSON("nodes/{node}/limits", administrator, setResourceLimits, "Move a node's memory or disk alarm until it restarts").
			answers(204),
		get("version", management, showVersion, "Show the RabbitMQ version that Warren answers as").returns(""),
		getList("feature-flags", management, findFeatureFlags, "List the features that tools ask about"),
		getList("extensions", management, findNothing, "List UI extensions, of which there are none"),
		getList("deprecated-features", management, findNothing, "List deprecated features, of which there are none"),
		getList("deprecated-features/used", management, findNothing, "List deprecated features in use"),
		get("openapi.json", management, showOpenAPI, "Describe this API").returns(admin.Object{}),
	}
}

type overview struct {
	admin.Overview
	ProductName       string `json:"product_name"`
	ProductVersion    string `json:"product_version"`
	WarrenVersion     string `json:"warren_version"`
	RabbitMQVersion   string `json:"rabbitmq_version"`
	ManagementVersion string `json:"management_version"`
	// Typed clients fail without the Erlang versions. They hold Go's.
	ErlangVersion     string `json:"erlang_version"`
	ErlangFullVersion string `json:"erlang_full_version"`

	RatesMode         string         `json:"rates_mode"`
	DisableStats      bool           `json:"disable_stats"`
	EnableQueueTotals bool           `json:"enable_queue_totals"`
	OperatorPolicies  bool           `json:"is_op_policy_updating_enabled"`
	EventQueue        int            `json:"statistics_db_event_queue"`
	DefaultQueueType  string         `json:"default_queue_type"`
	ExchangeTypes     []exchangeType `json:"exchange_types"`
	Contexts          []admin.Object `json:"contexts"`
	ClusterTags       admin.Object   `json:"cluster_tags"`
	NodeTags          admin.Object   `json:"node_tags"`
	Alarms            []admin.Alarm  `json:"alarms"`
}

type exchangeType struct {
	Name        string `json:"name"`
	Description string `json:"description"`
	Enabled     bool   `json:"enabled"`
}

func showOverview(c *call, history admin.History) (any, error) {
	o := overview{
		Overview:    c.service.Overview(c.ctx, c.scope(), history),
		ProductName: "RabbitMQ", ProductVersion: version.RabbitMQ, WarrenVersion: version.Warren,
		RabbitMQVersion: version.RabbitMQ, ManagementVersion: version.RabbitMQ,
		ErlangVersion: runtime.Version(), ErlangFullVersion: "Warren " + version.Warren + " on " + runtime.Version(),
		RatesMode: "basic", OperatorPolicies: true, DefaultQueueType: c.settings.Protocol.DefaultQueueType,
		Contexts: []admin.Object{}, ClusterTags: admin.Object{}, NodeTags: admin.Object{},
		Alarms: c.service.Health().Alarms,
		ExchangeTypes: []exchangeType{
			{"direct", "Routes to the bindings whose key equals the message's", true},
			{"fanout", "Routes to every binding", true},
			{"headers", "Routes by the message's headers", true},
			{"topic", "Routes by patterns over the words of the key", true},
			{"x-consistent-hash", "Picks one weighted binding by a hash that is stable as bindings change", true},
			{"x-delayed-message", "Holds a message for its x-delay, then routes it by x-delayed-type", true},
			{"x-local-random", "Picks one bound queue on the publisher's node", true},
			{"x-modulus-hash", "Picks one binding by a hash of the key", true},
		},
	}
	if !monitoring.heldBy(c.user) {
		o.Listeners = []admin.Listener{}
	}
	return o, nil
}

var historyParameters = []string{"lengths_age", "lengths_incr", "msg_rates_age", "msg_rates_incr"}

func readHistory(c *call) (h admin.History, err error) {
	if h.Lengths, err = c.span("lengths"); err == nil {
		h.MessageRates, err = c.span("msg_rates")
	}
	return h, err
}

func (c *call) span(kind string) (admin.Span, error) {
	if c.query(kind+"_age") == "" || c.query(kind+"_incr") == "" {
		return admin.Span{}, nil
	}
	age, ageErr := strconv.ParseInt(c.query(kind+"_age"), 10, 32)
	step, stepErr := strconv.ParseInt(c.query(kind+"_incr"), 10, 32)
	span := admin.Span{Age: time.Duration(age) * time.Second, Step: time.Duration(step) * time.Second}
	if ageErr != nil || stepErr != nil || age < 1 || step < 1 || span.Age > maxSampleAge || age/step >= maxSamples {
		return span, badRequest("%[1]s_age and %[1]s_incr must be positive seconds, for at most %d samples over at most %v", kind, maxSamples, maxSampleAge)
	}
	return span, nil
}

func findNodes(c *call) ([]admin.Node, error) {
	return filter(c.service.Nodes(c.ctx), func(n admin.Node) bool { return c.matches("node", n.Name) }), nil
}

func setResourceLimits(c *call, limits admin.ResourceLimits) (any, error) {
	if limits.Memory == nil && limits.Disk == nil {
		return nil, badRequest("give vm_memory_high_watermark or disk_free_limit")
	}
	for _, t := range []*settings.Threshold{limits.Memory, limits.Disk} {
		if t != nil && (t.Bytes < 0 || t.Relative < 0 || t.Relative > 1000) {
			return nil, badRequest("absolute is a number of bytes, and relative a multiple of the node's memory from 0 to 1000")
		}
	}
	if limits.Memory != nil && limits.Memory.Relative > 1 {
		return nil, badRequest("a relative vm_memory_high_watermark is from 0 to 1")
	}
	return done(c.service.SetResourceLimits(c.ctx, c.param("node"), limits))
}

func showVersion(*call) (any, error) { return version.RabbitMQ, nil }

func findNothing(*call) ([]admin.Object, error) { return nil, nil }

type featureFlag struct {
	Name        string `json:"name"`
	Description string `json:"desc"`
	DocURL      string `json:"doc_url"`
	State       string `json:"state"`
	Stability   string `json:"stability"`
	ProvidedBy  string `json:"provided_by"`
}

func findFeatureFlags(*call) (flags []featureFlag, err error) {
	for name, description := range map[string]string{
		"implicit_default_bindings":     "Each queue is bound to the default exchange",
		"quorum_queue":                  "Replicated queues",
		"stream_filtering":              "Consumers of a stream can filter it",
		"stream_queue":                  "Streams",
		"stream_single_active_consumer": "One consumer of a group reads a stream at a time",
		"user_limits":                   "Limits on a user's connections and channels",
		"virtual_host_metadata":         "Descriptions and tags of virtual hosts",
	} {
		flags = append(flags, featureFlag{Name: name, Description: description, State: "enabled", Stability: "required", ProvidedBy: "warren"})
	}
	return flags, nil
}
