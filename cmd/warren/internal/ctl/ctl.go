// Package ctl is rabbitmqctl, rabbitmq-diagnostics and rabbitmq-plugins for
// Warren: their arguments, output and exit codes, over the management API.
//
// Scripts parse this output, so its wording and layout are RabbitMQ's. Every
// error that leaves the package is a Failure.
package ctl

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/cmd/warren/internal/apiclient"
)

// Exit codes, as in sysexits.h.
const (
	exitUsage       = 64
	exitData        = 65
	exitNoUser      = 67
	exitUnavailable = 69
	exitOther       = 70
	exitTimeout     = 75
)

// Failure is an error with the exit code that it calls for.
type Failure struct {
	Code int
	error
}

func (f *Failure) Unwrap() error { return f.error }

func fail(code int, format string, args ...any) error {
	return &Failure{code, fmt.Errorf(format, args...)}
}

// command is a subcommand.
type command struct {
	// use is the name and its arguments, which it also counts: REQUIRED [OPTIONAL] [MORE...].
	use, summary string
	run          func(c *call, args []string) error
	flags        []flag
	// columns are offered by shell completion.
	columns []string
	scope   scope
}

// scope says which node a command concerns. By default it has the same effect on any.
type scope int

const (
	// thisNode can be answered only by the node itself.
	thisNode scope = iota + 1
	// unconnected needs no node, or connects by itself.
	unconnected
)

// flag is a switch if it has no preset.
type flag struct{ name, preset, usage string }

// options are the flags that every subcommand takes.
type options struct {
	target                         apiclient.Target
	vhost, node, formatter, wait   string
	quiet, silent, withoutHeadings bool
}

// Command returns rabbitmqctl's and rabbitmq-diagnostics' subcommands under a name.
func Command(name string) *cobra.Command {
	return tool(name, "Manage and check a node, as rabbitmqctl and rabbitmq-diagnostics do", slices.Concat(
		healthCommands(), nodeCommands(), listCommands(), userCommands(), vhostCommands(), policyCommands(), queueCommands(), definitionCommands(),
	))
}

func tool(name, summary string, commands []command) *cobra.Command {
	o := new(options)
	root := &cobra.Command{
		Use: name, Short: summary, Args: cobra.ArbitraryArgs, SuggestionsMinimumDistance: 2,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return fail(exitUsage, "no command given\n\n%s", cmd.UsageString())
			}
			// Cobra adds a help command only to the root, which `warren ctl` is not.
			if args[0] == "help" {
				topic, _, _ := cmd.Find(args[1:]) // An unknown topic gives the list of commands.
				return topic.Help()
			}
			if near := cmd.SuggestionsFor(args[0]); len(near) > 0 {
				return fail(exitUsage, "Command '%s' not found.\nDid you mean '%s'?", args[0], near[0])
			}
			return fail(exitUsage, "Command '%s' not found.", args[0])
		},
	}
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return fail(exitUsage, "%v", err) })
	o.target.AddFlags(root)
	flags := root.PersistentFlags()
	flags.StringVarP(&o.vhost, "vhost", "p", "/", "virtual `host`")
	flags.StringVarP(&o.node, "node", "n", "", "`name` of the node that is meant")
	flags.StringVarP(&o.wait, "timeout", "t", "", "`seconds` to wait (default 60)")
	flags.StringVar(&o.formatter, "formatter", "table", "`format` of lists: table, pretty_table, csv or json")
	flags.BoolVarP(&o.quiet, "quiet", "q", false, "print no banner")
	flags.BoolVarP(&o.silent, "silent", "s", false, "print no banner and no header row")
	flags.BoolVar(&o.withoutHeadings, "no-table-headers", false, "print no header row")
	flags.BoolP("longnames", "l", false, "")
	flags.String("erlang-cookie", "", "")
	flags.Lookup("longnames").Hidden, flags.Lookup("erlang-cookie").Hidden = true, true
	for _, c := range commands {
		root.AddCommand(c.build(o))
	}
	return root
}

func (c command) build(o *options) *cobra.Command {
	cmd := &cobra.Command{
		Use: c.use, Short: c.summary, ValidArgs: c.columns, Args: cobra.ArbitraryArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := c.checkCount(len(args)); err != nil {
				return fail(exitUsage, "%v\nUsage: %s", err, cmd.UseLine())
			}
			return c.execute(&call{options: o, cmd: cmd}, args)
		},
	}
	for _, f := range c.flags {
		if f.preset == "" {
			cmd.Flags().Bool(f.name, false, f.usage)
		} else {
			cmd.Flags().String(f.name, strings.TrimSpace(f.preset), f.usage)
		}
	}
	return cmd
}

// emptyText is the preset of a flag that takes a value and has none by default.
const emptyText = " "

func (c command) checkCount(given int) error {
	named := len(strings.Fields(c.use)) - 1
	switch {
	case given < named-strings.Count(c.use, "["):
		return errors.New("not enough arguments")
	case given > named && !strings.Contains(c.use, "..."):
		return errors.New("too many arguments")
	}
	return nil
}

func (c command) execute(call *call, args []string) error {
	err := call.checkOptions()
	if err == nil && c.scope != unconnected {
		err = call.connect(c.scope)
	}
	if err == nil {
		err = c.run(call, args)
	}
	err = cmp.Or(err, call.writeErr)
	if _, classified := errors.AsType[*Failure](err); classified || err == nil {
		return err
	}
	return &Failure{exitOther, err}
}

func (c *call) checkOptions() error {
	if !slices.Contains([]string{"table", "pretty_table", "csv", "json"}, c.formatter) {
		return fail(exitUsage, "--formatter is table, pretty_table, csv or json")
	}
	seconds, err := strconv.ParseUint(cmp.Or(c.wait, "60"), 10, 31)
	if c.wait == "infinity" || c.wait == "-1" {
		seconds, err = math.MaxInt32, nil
	}
	if err != nil || seconds == 0 {
		return fail(exitUsage, "--timeout is a number of seconds, or infinity")
	}
	c.timeout = time.Duration(seconds) * time.Second
	return nil
}
