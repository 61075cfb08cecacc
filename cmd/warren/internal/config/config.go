// Package config turns flags, variables and rabbitmq.conf files into a node's settings.
//
// Later layers beat earlier ones: defaults, the file, conf.d, advanced.config,
// RABBITMQ_ variables, WARREN_ variables, flags. rabbitmq-env.conf supplies the
// variables that the environment lacks. Nothing that was asked for is dropped in
// silence: it is applied, warned about or refused, and whatever would leave the node
// more open than was asked is refused.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"net"

	"github.com/warrenmq/warren/internal/settings"
)

const maxProblemsShown = 20

// Environment returns a variable, or "" if it is unset.
type Environment func(name string) string

// Config is what the layers add up to.
type Config struct {
	settings.Settings
	Log Log
	// Warnings say what was understood and has no effect.
	Warnings []string
}

// loader holds the values that mean something only together with others.
type loader struct {
	Config
	env      Environment
	flags    map[string]string
	problems []error
	// at is the entry that is being applied.
	at entry
	// unusedVariables are those of rabbitmq-env.conf that nothing has asked for yet.
	unusedVariables map[string]assignment

	bind          string
	amqp, stream  socketKeys
	http, metrics webKeys
	tls           tlsKeys
	memory, disk  thresholdKeys
	formation     formationKeys
	tags          map[string]bool
	permissions   int
	noAnonymous   bool
	guestPlaced   bool // A loopback_users key says where guest may log in from.
	plugins       Plugins
	mechanisms    []string
	logDir        string
}

func newLoader(flags map[string]string, env Environment) *loader {
	return &loader{Config: Config{Settings: settings.Default(), Log: Log{Console: true}}, env: env, flags: flags}
}

// Load reads every layer. Flags holds those that were given, by name. The error
// lists all that is wrong, one problem a line.
func Load(flags map[string]string, env Environment) (*Config, error) {
	l := newLoader(flags, env)
	l.readVariablesFile()
	l.readPlugins()
	l.apply(l.readFiles())
	l.warnOfUnusedVariables()
	if extra := len(l.problems) - maxProblemsShown; extra > 0 {
		l.problems = append(l.problems[:maxProblemsShown], fmt.Errorf("and %d more problems", extra))
	}
	return &l.Config, errors.Join(l.problems...)
}

// DataDir returns the data directory of a node started in this environment. It
// is for commands, which must find the node even if its file has a mistake now.
func DataDir(env Environment) string {
	c, _ := Load(nil, env)
	return cmp.Or(c.DataDir, settings.Default().DataDir)
}

func (l *loader) apply(entries []entry) {
	own := l.applyKeys(entries)
	l.settleBind(own)
	l.settleListeners()
	l.closeDisabledPlugins()
	l.settleTLS()
	l.settleAccess()
	l.memory.settle(&l.MemoryWatermark)
	l.disk.settle(&l.DiskFreeLimit)
	l.settleLog()
	l.applyFileOptions(own)
	l.applyRabbitVariables()
	l.applyOptions()
	l.settleCluster()
	l.fillHosts()
	l.narrowDefaultStream(own)
	if l.DataDir == "" {
		l.fail("--data", errors.New("the data directory cannot be empty"))
	}
}

func (l *loader) fail(place string, err error) {
	if err != nil {
		l.problems = append(l.problems, fmt.Errorf("%s: %w", place, err))
	}
}

func (l *loader) warn(format string, args ...any) {
	l.Warnings = append(l.Warnings, fmt.Sprintf(format, args...))
}

// fillHosts gives the bind host to every address that names none.
func (l *loader) fillHosts() {
	fill := func(address *string) {
		if host, port, err := net.SplitHostPort(*address); err == nil && host == "" {
			*address = net.JoinHostPort(l.bind, port)
		}
	}
	fill(&l.Cluster.Listen)
	for _, p := range l.Protocols() {
		for _, addresses := range [][]string{p.Plain, p.Secure} {
			for i := range addresses {
				fill(&addresses[i])
			}
		}
	}
}

// Protocol is a protocol's listeners, under the name of its flag.
type Protocol struct {
	Name string
	*settings.Listeners
}

// Protocols returns the listeners for clients.
func (c *Config) Protocols() []Protocol {
	return []Protocol{{"amqp", &c.AMQP}, {"stream", &c.Stream}, {"http", &c.HTTP}, {"metrics", &c.Metrics}}
}
