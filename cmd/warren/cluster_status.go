package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/cmd/warren/internal/apiclient"
	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/internal/localapi"
)

func clusterStatusCommand(target *apiclient.Target) *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the nodes and shards; fails if the node sees no majority",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			var status admin.ClusterStatus
			err := target.Do(cmd.Context(), http.MethodGet, "cluster", nil, &status)
			if err != nil {
				return explainNotServing(target, err)
			}
			if asJSON {
				err = json.NewEncoder(cmd.OutOrStdout()).Encode(status)
			} else {
				_, err = fmt.Fprint(cmd.OutOrStdout(), describeCluster(status))
			}
			if err == nil && status.Topology.Leader == "" {
				err = fmt.Errorf("node %s is not in touch with a majority of the cluster", status.Node)
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

// explainNotServing replaces the error for a local node that has not opened its socket by the
// reason that the node has left, if any.
func explainNotServing(target *apiclient.Target, err error) error {
	if dir, dirErr := localDataDir(target); dirErr == nil && errors.Is(err, localapi.ErrNotRunning) {
		if reason := localapi.Waiting(dir); reason != "" {
			return fmt.Errorf("the node on %s does not serve yet. %s", dir, reason)
		}
	}
	return err
}

func describeCluster(status admin.ClusterStatus) string {
	text := fmt.Sprintf("Cluster %s, as %s sees it\n%s\n\n", status.ID, status.Node, describeLevel(status.FeatureStatus))
	text += "NODE\tSTATE\tADDRESS\tLEADS\tREPLICAS\tCLASSIC QUEUES\tCLOCK\n"
	for _, n := range status.Nodes {
		text += fmt.Sprintf("%s\t%s\t%s\t%d\t%d\t%d\t%s\n", n.Name, n.State, cmp.Or(n.Address, "-"), n.Leads, n.Replicas, n.ClassicQueues, describeSkew(n.ClockSkewMillis))
	}
	text += "\nGROUP\tLEADER\tTERM\tQUEUES\tMEMBERS\n"
	for _, g := range append([]admin.GroupStatus{status.Topology}, status.Shards...) {
		members := make([]string, len(g.Members))
		for i, m := range g.Members {
			members[i] = describeMember(m)
		}
		text += fmt.Sprintf("%s\t%s\t%d\t%d\t%s\n", g.Name, cmp.Or(g.Leader, "none"), g.Term, g.Queues, strings.Join(members, ", "))
	}
	if text = aligned(text); status.Waiting != "" {
		text += "\n" + status.Waiting + "\n"
	}
	return text
}

// aligned pads the cells of a table, which have tabs between them, into columns.
func aligned(table string) string {
	var text strings.Builder
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	_, _ = io.WriteString(columns, table) // Writing to a Builder cannot fail.
	_ = columns.Flush()
	return text.String()
}

func describeLevel(s admin.FeatureStatus) string {
	text := fmt.Sprint("Feature level ", max(s.FeatureLevel, feature.First))
	if len(s.NodesBehind) > 0 {
		text += fmt.Sprintf("; level %d waits for nodes that are older or unreachable: %s", s.NewestFeatureLevel, strings.Join(s.NodesBehind, ", "))
	}
	return text
}

// describeSkew says how a node's clock stands to the majority's.
func describeSkew(millis *int64) string {
	if millis == nil {
		return "-"
	}
	switch skew := (time.Duration(*millis) * time.Millisecond).Round(100 * time.Millisecond); {
	case skew > clock.Tolerance:
		return fmt.Sprint(skew, " ahead")
	case skew < -clock.Tolerance:
		return fmt.Sprint(-skew, " behind")
	}
	return "ok"
}

// describeMember names a member, and whatever keeps it from being a full, current one.
func describeMember(m admin.ReplicaStatus) string {
	var notes []string
	if m.Role != "voter" {
		notes = append(notes, m.Role)
	}
	if !m.Online {
		notes = append(notes, "offline")
	}
	if m.Lag > 0 {
		notes = append(notes, fmt.Sprintf("%d behind", m.Lag))
	}
	if len(notes) == 0 {
		return m.Node
	}
	return fmt.Sprintf("%s (%s)", m.Node, strings.Join(notes, ", "))
}
