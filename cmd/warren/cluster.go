package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/cmd/warren/internal/apiclient"
	"github.com/warrenmq/warren/cmd/warren/internal/config"
	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/internal/founding"
)

func clusterCommand() *cobra.Command {
	target := new(apiclient.Target)
	cmd := &cobra.Command{
		Use:   "cluster",
		Short: "Show the cluster, and change its nodes",
		Long: "Show the cluster, and change its nodes.\n\n" +
			"A change returns once the cluster has agreed to it, and goes on by itself.\n" +
			"Watch it with `warren cluster status`.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	target.AddFlags(cmd)
	cmd.AddCommand(clusterStatusCommand(target), foundCommand(target), addNodeCommand(target), removeNodeCommand(target), drainCommand(target), rebalanceCommand(target), recoverCommand(target))
	return cmd
}

// clusterChange is a request to the cluster, and what to say once it is agreed.
type clusterChange struct {
	method, path string
	body         any
	node, agreed string
}

func (c clusterChange) send(cmd *cobra.Command, target *apiclient.Target) error {
	err := target.Do(cmd.Context(), c.method, c.path, c.body, nil)
	if apiclient.IsNotFound(err) && c.node != "" {
		return fmt.Errorf("the cluster has no node named %q", c.node)
	} else if err != nil {
		return err
	}
	_, err = fmt.Fprintln(cmd.OutOrStdout(), c.agreed)
	return err
}

func nodePath(name string) string { return apiclient.Path("cluster/nodes", name) }

// localDataDir returns a full path, which shows an operator who is in the wrong directory.
func localDataDir(target *apiclient.Target) (string, error) {
	return filepath.Abs(cmp.Or(target.DataDir, config.DataDir(os.Getenv)))
}

func foundCommand(target *apiclient.Target) *cobra.Command {
	return &cobra.Command{
		Use:   "found",
		Short: "Let an empty node found a new cluster alone, or without some of its peers",
		Long: "Let the empty node on --data found a new cluster alone, or with only a majority of its --peers.\n\n" +
			"The node may be waiting already, or start later. Do not use this for a node that has\n" +
			"lost its data: it would found a second cluster, unless its old one reaches it first.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if target.URL != "" {
				return errors.New("a node serves no HTTP until it has a cluster: run this on its machine, with --data")
			}
			dir, err := localDataDir(target)
			if err != nil {
				return err
			}
			if err := founding.Permit(disk.OS{}, dir); err != nil {
				return err
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "The node on %s may found a new cluster.\n", dir)
			return err
		},
	}
}

func addNodeCommand(target *apiclient.Target) *cobra.Command {
	return &cobra.Command{
		Use:   "add NAME=HOST:PORT",
		Short: "Admit a node, which gets its vote and replicas once it has started",
		Args:  cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			name, address, _ := strings.Cut(strings.Join(args, "="), "=")
			if name == "" || address == "" {
				return fmt.Errorf("%q is not NAME=HOST:PORT", args[0])
			}
			return clusterChange{
				method: http.MethodPut, path: nodePath(name), body: map[string]string{"address": address},
				agreed: fmt.Sprintf("Added %s. Start it with --node %[1]s, --cluster, the secret, and a member in --peers.", name),
			}.send(cmd, target)
		},
	}
}

func removeNodeCommand(target *apiclient.Target) *cobra.Command {
	var force bool
	cmd := &cobra.Command{
		Use:   "remove NAME",
		Short: "Move a node's replicas to the others, then forget it",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			return clusterChange{
				method: http.MethodDelete, path: fmt.Sprintf("%s?force=%t", nodePath(args[0]), force), node: args[0],
				agreed: fmt.Sprintf("Removing %s. It is done when `warren cluster status` no longer lists it.", args[0]),
			}.send(cmd, target)
		},
	}
	cmd.Flags().BoolVar(&force, "force", false, "also if messages that only this node has are lost with it")
	return cmd
}

func drainCommand(target *apiclient.Target) *cobra.Command {
	var undo bool
	cmd := &cobra.Command{
		Use:   "drain NAME",
		Short: "Move clients and leaders off a node until it restarts",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			change := clusterChange{method: http.MethodPut, path: nodePath(args[0]) + "/drained", node: args[0], agreed: "Draining " + args[0] + "."}
			if undo {
				change.method, change.agreed = http.MethodDelete, args[0]+" is back in service."
			}
			return change.send(cmd, target)
		},
	}
	cmd.Flags().BoolVar(&undo, "undo", false, "put the node back in service")
	return cmd
}

func rebalanceCommand(target *apiclient.Target) *cobra.Command {
	return &cobra.Command{
		Use:   "rebalance",
		Short: "Spread replicas and leaders evenly over the nodes",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return clusterChange{method: http.MethodPost, path: "cluster/rebalance", agreed: "Rebalancing."}.send(cmd, target)
		},
	}
}
