package ctl

import (
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/cmd/warren/internal/plugins"
)

// PluginsCommand returns rabbitmq-plugins, for scripts that enable what Warren has built in.
func PluginsCommand(name string) *cobra.Command {
	modes := []flag{{"offline", "", "has no effect"}, {"online", "", "has no effect"}}
	return tool(name, "Check that RabbitMQ's plugins are built into Warren", []command{
		{use: "enable PLUGIN...", summary: "Fail unless these are built in", run: needPlugins, scope: unconnected, flags: modes},
		{use: "is_enabled PLUGIN...", summary: "Fail unless these are built in", run: needPlugins, scope: unconnected, flags: modes},
		{use: "list", summary: "List what is built in", run: listPlugins, scope: unconnected},
	})
}

func needPlugins(c *call, args []string) error {
	if absent := slices.DeleteFunc(slices.Clone(args), plugins.BuiltIn); len(absent) > 0 {
		return fail(exitOther, "Warren does not have these plugins: %s", strings.Join(absent, ", "))
	}
	c.banner("Built in and always enabled: %s", strings.Join(args, ", "))
	return nil
}

func listPlugins(c *call, _ []string) error {
	for _, name := range plugins.Names() {
		c.println("[E*] %s", name)
	}
	return nil
}
