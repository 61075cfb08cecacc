package config

import (
	"cmp"
	"net"
	"path/filepath"
	"strings"

	"github.com/warrenmq/warren/internal/settings"
)

// applyRabbitVariables applies RABBITMQ_*, other than those that name configuration files.
func (l *loader) applyRabbitVariables() {
	var amqp hostPort
	first, amqpKeys := &l.FirstBoot, amqp.keys("")
	noTLS := refuse("TLS is set up with ssl_options in the file")
	for _, v := range []struct {
		name string
		set  setter
	}{
		{"DEFAULT_USER_FILE", fromFile(&first.User)},
		{"DEFAULT_PASS_FILE", fromFile(&first.Password)},
		{"DEFAULT_USER", text(&first.User)},
		{"DEFAULT_PASS", text(&first.Password)},
		{"DEFAULT_VHOST", text(&first.Vhost)},
		{"NODENAME", text(&l.Cluster.Node)},
		{"NODE_IP_ADDRESS", amqpKeys[0].set},
		{"NODE_PORT", amqpKeys[1].set},
		{"MNESIA_BASE", l.setDataBase},
		{"LOGS", l.setLogs},
		{"SERVER_ADDITIONAL_ERL_ARGS", l.erlangArguments("RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS")},
		{"SERVER_START_ARGS", l.erlangArguments("RABBITMQ_SERVER_START_ARGS")},
		{"SSL_CERTFILE", noTLS},
		{"MANAGEMENT_SSL_CERTFILE", noTLS},
	} {
		if value := l.env("RABBITMQ_" + v.name); value != "" {
			l.fail("RABBITMQ_"+v.name, v.set(value))
		}
	}
	// The file's host is kept, and so is its "none": a port alone must open nothing up.
	if amqp != (hostPort{}) && l.AMQP.Plain != nil {
		host, port, _ := net.SplitHostPort(l.AMQP.Plain[0])
		l.AMQP.Plain = []string{net.JoinHostPort(cmp.Or(amqp.host, host), cmp.Or(amqp.port, port))}
	}
	for name := range strings.FieldsSeq("VM_MEMORY_HIGH_WATERMARK MNESIA_DIR LOG_BASE DIST_PORT") {
		if l.env("RABBITMQ_"+name) != "" {
			l.warn("RABBITMQ_%s is ignored", name)
		}
	}
}

// setDataBase keeps Warren's files apart from those of RabbitMQ's nodes, which
// each have a directory there.
func (l *loader) setDataBase(base string) error {
	l.DataDir = filepath.Join(base, settings.DefaultNode)
	return nil
}

func (l *loader) setLogs(path string) error {
	if path == "-" || path == "-stderr" {
		l.Log.Console, l.Log.File = true, ""
	} else {
		l.Log.File = path
	}
	return nil
}

func (l *loader) erlangArguments(variable string) setter {
	return func(value string) error { l.checkErlang(variable, value); return nil }
}
