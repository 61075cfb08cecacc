package config

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/warrenmq/warren/cmd/warren/internal/plugins"
	"github.com/warrenmq/warren/internal/settings"
)

const pluginsVariable = "RABBITMQ_ENABLED_PLUGINS"

// Plugins is the list of enabled plugins. Without one, all that Warren has are enabled.
type Plugins struct {
	// source is the file or the variable that gave the list, or "".
	source string
	listed []string
}

// LoadPlugins returns the list of a node started in this environment.
func LoadPlugins(env Environment) (Plugins, error) {
	l := newLoader(nil, env)
	l.readVariablesFile()
	l.readPlugins()
	return l.plugins, errors.Join(l.problems...)
}

// Enabled reports whether a plugin that is built in is at work.
func (p Plugins) Enabled(name string) bool { return p.source == "" || plugins.Enabled(name, p.listed) }

// Enable adds plugins to the file, for the node's next start.
func (p Plugins) Enable(names []string) error {
	if p.source == pluginsVariable {
		return fmt.Errorf("add %s to %s", strings.Join(names, ", "), pluginsVariable)
	}
	return os.WriteFile(p.source, []byte("["+strings.Join(slices.Concat(p.listed, names), ",")+"].\n"), 0o644)
}

func (l *loader) readPlugins() {
	p := &l.plugins
	if names := l.env(pluginsVariable); names == "ALL" {
		return
	} else if names != "" {
		p.source, p.listed = pluginsVariable, strings.Fields(strings.ReplaceAll(names, ",", " "))
	} else if p.source = l.companion(pluginsVariable+"_FILE", "enabled_plugins"); p.source != "" {
		p.listed = l.readPluginsFile(p.source)
	} else {
		// As in RabbitMQ, a file that is named and missing enables nothing.
		p.source = l.env(pluginsVariable + "_FILE")
	}
	for _, name := range p.listed[:min(len(p.listed), maxFiles)] {
		if !plugins.BuiltIn(name) {
			l.warn("%s: Warren does not have the plugin %.100s", p.source, name)
		}
	}
}

func (l *loader) readPluginsFile(path string) (names []string) {
	for _, item := range l.readTerms(path) {
		if item.kind != scalar {
			l.fail(fmt.Sprintf("%s:%d", path, item.line), errors.New("expected the name of a plugin"))
		}
		names = append(names, item.text)
	}
	return names
}

// closeDisabledPlugins closes the listeners that RabbitMQ would not open. Warren's own
// options are applied afterwards, so they can open one again.
func (l *loader) closeDisabledPlugins() {
	for _, p := range []struct {
		name       string
		listeners  *settings.Listeners
		configured bool
	}{
		{plugins.Management, &l.HTTP, l.http.configured()},
		{plugins.Prometheus, &l.Metrics, l.metrics.configured()},
		{plugins.Stream, &l.Stream, l.stream.plain.addresses != nil || l.stream.secure.addresses != nil},
	} {
		if l.plugins.Enabled(p.name) {
			continue
		}
		if p.listeners.Plain, p.listeners.Secure = nil, nil; p.configured {
			l.warn("%s does not list %s, so the listener that is configured for it stays closed", l.plugins.source, p.name)
		}
	}
}
