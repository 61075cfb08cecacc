package config

import (
	"fmt"
	"strings"

	"github.com/warrenmq/warren/internal/settings"
)

// Option is a flag such as --log-level, which is also the variable
// WARREN_LOG_LEVEL and the key warren.log_level.
type Option struct {
	Name, Default, Usage string
	// set is nil for the options that are read before all others.
	set setter
}

// Options lists the flags that Load takes.
func Options() []Option { return newLoader(nil, nil).options() }

// IsSwitch reports whether the option is true or false, so that its flag needs no value.
func (o Option) IsSwitch() bool { return o.Default == "false" }

func (o Option) variable() string {
	return "WARREN_" + strings.ToUpper(strings.ReplaceAll(o.Name, "-", "_"))
}

func (o Option) key() string { return "warren." + strings.ReplaceAll(o.Name, "-", "_") }

func (l *loader) options() []Option {
	listener := func(name, whom string, to *settings.Listeners) Option {
		return Option{name, strings.Join(to.Plain, ","), "`HOST:PORT` for " + whom + "; several with commas, or off", addresses(&to.Plain)}
	}
	return []Option{
		{"config", "", "`file` in rabbitmq.conf syntax; conf.d/*.conf beside it is read too", nil},
		{"config-dir", "", "`directory` laid out like /etc/rabbitmq, in which every file is optional", nil},
		{"data", l.DataDir, "`directory` for everything that the node stores", text(&l.DataDir)},
		{"bind", "", "`host` for every listener that is given none, such as 0.0.0.0", nil},
		listener("amqp", "AMQP 0-9-1 clients", &l.AMQP),
		listener("stream", "stream clients", &l.Stream),
		listener("http", "the management API and UI", &l.HTTP),
		listener("metrics", "Prometheus", &l.Metrics),
		{"node", "", "this node's `name`", text(&l.Cluster.Node)},
		{"cluster", "", "`HOST:PORT` for the other nodes, or off", l.setClusterAddress},
		{"peers", "", "the cluster's members, as `NAME=HOST:PORT,...`", l.setPeers},
		{"cluster-secret-file", "", "`file` that holds the cluster's secret", fromFile(&l.Cluster.Secret)},
		{"cluster-secret", "", "the `secret` that all nodes share; other users can see a flag, so prefer the variable or the file", text(&l.Cluster.Secret)},
		{"restored", "false", "the data directory may be an old snapshot of its volume: vote only with all members present, until caught up", boolean(&l.Cluster.Restored)},
		{"definitions", "", "definitions `file`, or directory of files, to import at each start", text(&l.DefinitionsPath)},
		{"log-level", "info", "`level`: debug, info, warning, error or none", level(&l.Log.ConsoleLevel, &l.Log.FileLevel)},
		{"log-format", "text", "`format`: text or json", format(&l.Log.ConsoleJSON, &l.Log.FileJSON)},
	}
}

// overridden reports whether a flag or a variable gives the option. The layers
// below are then not looked at: they may name a file that is not there.
func (l *loader) overridden(o Option) bool {
	_, flagged := l.flags[o.Name]
	return flagged || l.env(o.variable()) != ""
}

func (l *loader) settleBind(own map[string]entry) {
	if value, flagged := l.flags["bind"]; flagged {
		l.fail("--bind", host(&l.bind)(value))
	} else if value := l.env("WARREN_BIND"); value != "" {
		l.fail("WARREN_BIND", host(&l.bind)(value))
	} else if e, given := own["bind"]; given {
		l.fail(e.place()+": "+e.key, host(&l.bind)(e.value))
	} else {
		// The image sets this one, since WARREN_BIND would beat a mounted file.
		l.fail("WARREN_DEFAULT_BIND", host(&l.bind)(l.env("WARREN_DEFAULT_BIND")))
	}
}

func (l *loader) applyFileOptions(own map[string]entry) {
	for _, o := range l.options() {
		if e, given := own[o.Name]; given && o.set != nil && !l.overridden(o) {
			l.fail(e.place()+": "+e.key, o.set(e.value))
		}
	}
}

func (l *loader) applyOptions() {
	for _, o := range l.options() {
		if _, flagged := l.flags[o.Name]; !flagged && o.set != nil && l.overridden(o) {
			l.fail(o.variable(), o.set(l.env(o.variable())))
		}
	}
	for _, o := range l.options() {
		if value, flagged := l.flags[o.Name]; flagged && o.set != nil {
			l.fail("--"+o.Name, o.set(value))
		}
	}
}

func addresses(to *[]string) setter {
	return func(list string) error {
		if *to = nil; list == "off" {
			return nil
		}
		for address := range strings.SplitSeq(list, ",") {
			address = strings.TrimSpace(address)
			if err := checkAddress(address); err != nil {
				return err
			}
			*to = append(*to, address)
		}
		return nil
	}
}

func fromFile(to *string) setter {
	return func(path string) error {
		content, err := readSmallFile(path)
		if *to = strings.TrimSpace(string(content)); err == nil && *to == "" {
			err = fmt.Errorf("%s is empty", path)
		}
		return err
	}
}

func (l *loader) setClusterAddress(address string) error {
	if address == "off" {
		l.Cluster.Listen = ""
		return nil
	}
	l.Cluster.Listen = address
	return checkAddress(address)
}

func (l *loader) setPeers(list string) error {
	l.Cluster.Peers = nil
	for entry := range strings.SplitSeq(list, ",") {
		name, address, _ := strings.Cut(strings.TrimSpace(entry), "=")
		if name == "" || checkAddress(address) != nil {
			return fmt.Errorf("%.100q is not NAME=HOST:PORT", entry)
		}
		l.Cluster.Peers = append(l.Cluster.Peers, settings.Peer{Name: name, Address: address})
	}
	return nil
}
