package admin

import (
	"context"
	"encoding/json"

	"github.com/warrenmq/warren/amqp"
)

// Configuration manages policies, parameters and whole definitions.
type Configuration interface {
	Policies(scope Scope, operator bool) []Policy
	SetPolicy(ctx context.Context, p PolicySpec) (created bool, err error)
	ClearPolicy(ctx context.Context, vhost, name string, operator bool) error

	Parameters(scope Scope) []Parameter
	SetParameter(ctx context.Context, p Parameter) (created bool, err error)
	ClearParameter(ctx context.Context, vhost, component, name string) error

	Globals() []Global
	SetGlobal(ctx context.Context, g Global) (created bool, err error)
	ClearGlobal(ctx context.Context, name string) error

	// Export and Import take "" for the whole cluster, or a virtual host.
	Export(vhost string) (json.RawMessage, error)
	Import(ctx context.Context, vhost string, file []byte, dryRun bool) (ImportReport, error)

	ClusterName() string
	SetClusterName(ctx context.Context, name string) error
}

// Policy sets arguments on the queues or exchanges whose names match.
type Policy struct {
	VHost      string `json:"vhost"`
	Name       string `json:"name"`
	Pattern    string `json:"pattern"`
	ApplyTo    string `json:"apply-to"`
	Definition Object `json:"definition"`
	Priority   int64  `json:"priority"`
}

// PolicySpec creates or replaces a policy.
type PolicySpec struct {
	VHost, Name, Pattern, ApplyTo string
	Priority                      int64
	Definition                    amqp.Table
	Operator                      bool
}

// Parameter is a named value of a component within a virtual host.
type Parameter struct {
	VHost     string          `json:"vhost"`
	Component string          `json:"component"`
	Name      string          `json:"name"`
	Value     json.RawMessage `json:"value"`
}

// Global is a named value of the whole cluster.
type Global struct {
	Name  string          `json:"name"`
	Value json.RawMessage `json:"value"`
}

// ImportReport says what an import did, or would do.
type ImportReport struct {
	// Warnings name each part that was left out.
	Warnings []string `json:"warnings"`
	// Counts gives the entries of each section.
	Counts map[string]int `json:"counts"`
}
