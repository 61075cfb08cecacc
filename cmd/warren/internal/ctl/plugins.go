package ctl

import (
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/cmd/warren/internal/config"
	"github.com/warrenmq/warren/cmd/warren/internal/plugins"
)

// PluginsCommand returns rabbitmq-plugins, for scripts that enable what Warren has built in.
func PluginsCommand(name string) *cobra.Command {
	modes := []flag{{"offline", "", "has no effect"}, {"online", "", "has no effect"}}
	return tool(name, "Check and enable the plugins of RabbitMQ's that are built into Warren", []command{
		{use: "enable PLUGIN...", summary: "Add these to the plugins file, if there is one", run: enablePlugins, scope: unconnected, flags: modes},
		{use: "is_enabled PLUGIN...", summary: "Fail unless these are built in and enabled", run: needPlugins, scope: unconnected, flags: modes},
		{use: "list", summary: "List what is built in", run: listPlugins, scope: unconnected},
	})
}

// disabledAmong returns the node's list of plugins, and the names that it does not enable.
func disabledAmong(names []string) (config.Plugins, []string, error) {
	if absent := slices.DeleteFunc(slices.Clone(names), plugins.BuiltIn); len(absent) > 0 {
		return config.Plugins{}, nil, fail(exitOther, "Warren does not have these plugins: %s", strings.Join(absent, ", "))
	}
	list, err := config.LoadPlugins(os.Getenv)
	return list, slices.DeleteFunc(slices.Clone(names), list.Enabled), err
}

func enablePlugins(c *call, args []string) error {
	list, disabled, err := disabledAmong(args)
	if err != nil {
		return err
	} else if len(disabled) == 0 {
		return needPlugins(c, args)
	}
	if err := list.Enable(disabled); err != nil {
		return err
	}
	c.banner("Enabled from the node's next start: %s", strings.Join(disabled, ", "))
	return nil
}

func needPlugins(c *call, args []string) error {
	_, disabled, err := disabledAmong(args)
	if err != nil {
		return err
	} else if len(disabled) > 0 {
		return fail(exitUnavailable, "These plugins are not enabled: %s", strings.Join(disabled, ", "))
	}
	c.banner("Built in and enabled: %s", strings.Join(args, ", "))
	return nil
}

func listPlugins(c *call, _ []string) error {
	_, disabled, err := disabledAmong(plugins.Names())
	if err != nil {
		return err
	}
	for _, name := range plugins.Names() {
		if slices.Contains(disabled, name) {
			c.println("[  ] %s", name)
		} else {
			c.println("[E*] %s", name)
		}
	}
	return nil
}
