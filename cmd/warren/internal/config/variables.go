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
		{"VM_MEMORY_HIGH_WATERMARK", l.setWatermark},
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
	l.checkUnappliedVariables()
}

func (l *loader) checkUnappliedVariables() {
	for name := range strings.FieldsSeq("CERTFILE KEYFILE CACERTFILE VERIFY FAIL_IF_NO_PEER_CERT DEPTH") {
		for _, variable := range []string{"RABBITMQ_SSL_" + name, "RABBITMQ_MANAGEMENT_SSL_" + name} {
			if value := l.env(variable); value != "" {
				l.fail(variable, refuse("TLS is set up with ssl_options in the file", "verify_none", "false")(value))
			}
		}
	}
	for variable := range strings.FieldsSeq(`RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS RABBITMQ_SERVER_START_ARGS RABBITMQ_SERVER_ERL_ARGS
		ERL_FLAGS ERL_AFLAGS ERL_ZFLAGS`) {
		// Those that any Erlang program reads count only where they address RabbitMQ.
		if arguments := l.env(variable); arguments != "" && strings.Contains(strings.ToLower(variable+arguments), "rabbit") {
			l.checkErlang(variable, arguments)
			if strings.Contains(arguments, "inet_dist_use_interface") {
				l.formation.hostInArguments = variable
			}
		}
	}
	for name := range strings.FieldsSeq("MNESIA_DIR LOG_BASE DIST_PORT") {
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

// setWatermark takes what RabbitMQ's image took: 0.4, 40% or a size.
func (l *loader) setWatermark(value string) (err error) {
	var given thresholdKeys
	if percent, isPercent := strings.CutSuffix(value, "%"); isPercent {
		if err = given.setRelative(100)(percent); err == nil {
			given.relative.Relative /= 100
		}
	} else if strings.Contains(value, ".") {
		err = given.setRelative(1)(value)
	} else {
		err = given.setAbsolute(value)
	}
	given.settle(&l.MemoryWatermark)
	return err
}
