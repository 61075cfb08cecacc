package config

import (
	"fmt"
	"maps"
	"strings"
	"testing"
)

// loadLikeTheImage reads the working directory as the image reads /etc/rabbitmq.
func loadLikeTheImage(t *testing.T, files, env pairs) (*Config, error) {
	all := pairs{"WARREN_CONFIG": "", "WARREN_CONFIG_DIR": ".", "WARREN_DEFAULT_BIND": "0.0.0.0"}
	maps.Copy(all, env)
	return load(t, files, all, nil)
}

type example struct {
	files, env pairs
	want       string
}

func wantExamples(t *testing.T, examples map[string]example) {
	for name, e := range examples {
		t.Run(name, func(t *testing.T) {
			c, err := loadLikeTheImage(t, e.files, e.env)
			wantFields(t, c, err, e.want)
		})
	}
}

func TestOnlyEnabledPluginsOpenTheirListeners(t *testing.T) {
	const none = "HTTP.Plain=[] HTTP.Secure=[] Metrics.Plain=[] Stream.Plain=[] AMQP.Plain=[0.0.0.0:5672]"
	const web = "HTTP.Plain=[0.0.0.0:15672] Metrics.Plain=[0.0.0.0:15692] Stream.Plain=[]"
	listing := func(text string) pairs { return pairs{"enabled_plugins": text} }
	wantExamples(t, map[string]example{
		"no file":       {want: "HTTP.Plain=[0.0.0.0:15672] Metrics.Plain=[0.0.0.0:15692] Stream.Plain=[0.0.0.0:5552] Warnings=[]"},
		"empty file":    {files: listing(""), want: none},
		"empty list":    {files: listing("[]. % rabbitmq_management"), want: none},
		"two":           {files: listing("[rabbitmq_management,rabbitmq_prometheus]."), want: web},
		"typed by hand": {files: listing("\uFEFF[\r\n  'rabbitmq_management', %% UI\r\n  rabbitmq_prometheus,\r\n]"), want: web},
		"needed":        {files: listing("[rabbitmq_stream_management]."), want: "HTTP.Plain=[0.0.0.0:15672] Metrics.Plain=[] Stream.Plain=[0.0.0.0:5552]"},
		"configured":    {files: pairs{"enabled_plugins": "[].", "rabbitmq.conf": "management.ssl.port = 1\nprometheus.tcp.port = 2"}, want: none},
		"own option":    {files: listing("[]."), env: pairs{"WARREN_HTTP": ":1"}, want: "HTTP.Plain=[0.0.0.0:1] Metrics.Plain=[]"},
		"variable":      {files: listing("[]."), env: pairs{"RABBITMQ_ENABLED_PLUGINS": "rabbitmq_management, rabbitmq_prometheus"}, want: web},
		"missing file":  {env: pairs{"RABBITMQ_ENABLED_PLUGINS_FILE": "absent"}, want: none},
	})
}

func TestDefaultStreamListenerIsNoMoreOpenThanAMQP(t *testing.T) {
	const onlyTLS = "listeners.tcp = none\nlisteners.ssl.1 = 5671\n"
	file := func(text string) pairs { return pairs{"rabbitmq.conf": text} }
	wantExamples(t, map[string]example{
		"only TLS":          {files: file(onlyTLS), want: "Stream.Plain=[]"},
		"with its plugin":   {files: pairs{"rabbitmq.conf": onlyTLS, "enabled_plugins": "[rabbitmq_stream]."}, want: "Stream.Plain=[]"},
		"with its own TLS":  {files: file(onlyTLS + "stream.listeners.ssl.1 = 5551"), want: "Stream.Plain=[] Stream.Secure=[0.0.0.0:5551] Warnings=[]"},
		"off by variable":   {files: file("listeners.ssl.1 = 5671"), env: pairs{"WARREN_AMQP": "off"}, want: "Stream.Plain=[]"},
		"asked for":         {files: file(onlyTLS + "stream.listeners.tcp.1 = 5552"), want: "Stream.Plain=[0.0.0.0:5552]"},
		"asked by variable": {files: file(onlyTLS), env: pairs{"WARREN_STREAM": ":1"}, want: "Stream.Plain=[0.0.0.0:1]"},
		"streams alone":     {files: file("listeners.tcp = none"), want: "Stream.Plain=[0.0.0.0:5552]"},
		"loopback AMQP":     {files: file("listeners.tcp.1 = 127.0.0.1:5672"), want: "Stream.Plain=[127.0.0.1:5552]"},
		"bound by the file": {files: file("warren.bind = 10.0.0.1"), want: "AMQP.Plain=[10.0.0.1:5672] Stream.Plain=[10.0.0.1:5552]"},
	})
}

func TestAdvancedConfigIsApplied(t *testing.T) {
	rabbit := func(terms string) pairs { return pairs{"advanced.config": "[{rabbit, [" + terms + "]}]."} }
	wantExamples(t, map[string]example{
		"listeners": {files: rabbit(`{tcp_listeners, [{"127.0.0.1", 1}, {{0,0,0,0,0,0,0,1}, 2}]}, {ssl_listeners, [3]}`),
			want: "AMQP.Plain=[127.0.0.1:1_[0:0:0:0:0:0:0:1]:2] AMQP.Secure=[0.0.0.0:3] Warnings=[]"},
		"a list is the whole list": {files: pairs{"rabbitmq.conf": "listeners.tcp.a = 1", "advanced.config": `[{rabbit, [{tcp_listeners, [{"::1", 2}]}]}].`},
			want: "AMQP.Plain=[[::1]:2]"},
		"no listener": {files: rabbit("{tcp_listeners, []}"), want: "AMQP.Plain=[]"},
		"TLS": {files: rabbit(`{ssl_options, [{certfile, "100%.pem"}, {verify, verify_peer}, {versions, ['tlsv1.3']}]}`),
			want: "TLS.CertFile=100%.pem TLS.RequirePeerCert=true TLS.MinVersion=772"},
		"users": {files: rabbit(`{loopback_users, [<<"a.b">>]}, {default_pass, <<"x\"" "y">>}, {default_user_tags, []}, {default_permissions, [<<>>, <<"w">>, <<"r">>]}`),
			want: `Access.LoopbackUsers=[a.b] FirstBoot.Password=x"y FirstBoot.Tags=[] FirstBoot.Configure=^$ FirstBoot.Read=r`},
		"resources": {files: rabbit(`{consumer_timeout, undefined}, {vm_memory_high_watermark, {absolute, "1MiB"}}, {disk_free_limit, {mem_relative, 1.5}}`),
			want: "Protocol.ConsumerTimeout=0s MemoryWatermark={0_1048576} DiskFreeLimit={1.5_0}"},
		"plugins": {files: pairs{"advanced.config": `[{rabbitmq_management, [{listener, [{port, 1}, {ip, "127.0.0.1"}]}]}, {rabbitmq_prometheus, [{tcp_config, [{ip, {127,0,0,1}}]}]}].`},
			want: "HTTP.Plain=[127.0.0.1:1] Metrics.Plain=[127.0.0.1:15692]"},
		"peer interface": {files: pairs{"advanced.config": "[{kernel, [{inet_dist_use_interface, {127,0,0,1}}]}]."}, env: pairs{"WARREN_CLUSTER": ":1"},
			want: "Cluster.Listen=127.0.0.1:1"},
		"numbers": {files: rabbit("{heartbeat, 16#3c}, {consumer_timeout, 3_600_000}, {channel_max, 010}"), want: "Protocol.Heartbeat=1m0s Protocol.ConsumerTimeout=1h0m0s Protocol.ChannelMax=10"},
		"modules": {files: rabbit("{default_queue_type, rabbit_quorum_queue}, {log, [{console, [{formatter, {rabbit_logger_json_fmt, #{}}}]}]}"),
			want: "Protocol.DefaultQueueType=quorum Log.ConsoleJSON=true"},
		"address family": {files: rabbit(`{tcp_listeners, [{"127.0.0.1", 1, inet}]}, {num_ssl_acceptors, 4}`), want: "AMQP.Plain=[127.0.0.1:1]"},
		"defaults written out": {files: pairs{"advanced.config": `[{rabbitmq_management, [{load_definitions, none}, {path_prefix, ""}]}].`},
			want: "DefinitionsPath= HTTPPathPrefix= Warnings=[]"},
		"values of settings without effect": {
			files: pairs{"advanced.config": `[{lager, [{format, [$\n, $], $%, $", fun a:b/1, 1.0e+3]}]},
				{kernel, [{inet_default_listen_options, [{raw, 6, 18, <<5000:64/native>>}]}]}, {rabbit, [{heartbeat, 1}]}].`},
			want: "Protocol.Heartbeat=1s"},
		"older main file": {files: pairs{"rabbitmq.conf": "heartbeat = 1", "rabbitmq.config": "[{rabbit, [{channel_max, 2}]}]."},
			want: "Protocol.Heartbeat=1s Protocol.ChannelMax=2"},
	})
}

func TestVariablesFileIsApplied(t *testing.T) {
	script := func(text string) pairs { return pairs{variablesFile: text} }
	const loopback = "AMQP.Plain=[127.0.0.1:5673] Stream.Plain=[127.0.0.1:5552] Warnings=[]"
	wantExamples(t, map[string]example{
		"plain":                {files: script("NODE_IP_ADDRESS=127.0.0.1\nNODE_PORT=5673"), want: loopback},
		"shell":                {files: script("#!/bin/sh\nexport RABBITMQ_NODE_IP_ADDRESS=\"${ADDRESS:-127.0.0.1}\" # local\nNODE_PORT='5673'; export NODE_PORT"), want: loopback},
		"windows":              {files: script("\uFEFFNODE_IP_ADDRESS=127.0.0.1\r\n# caf\xE9\r\nNODE_PORT=5673\r\n"), want: loopback},
		"the environment wins": {files: script("NODE_PORT=1"), env: pairs{"RABBITMQ_NODE_PORT": "2"}, want: "AMQP.Plain=[0.0.0.0:2]"},
		"names other files": {files: pairs{variablesFile: "CONFIG_FILE=own/mq\nENABLED_PLUGINS_FILE=own/list", "own/mq.conf": "heartbeat = 1", "own/list": "[]."},
			want: "Protocol.Heartbeat=1s HTTP.Plain=[]"},
		"leaves the data where it is": {files: script("MNESIA_BASE=/elsewhere"),
			want: "DataDir=data Warnings=[rabbitmq-env.conf:1:_MNESIA_BASE_is_ignored:_give_the_data_directory_with_--data_or_warren.data]"},
		"commands that set nothing": {files: script("set -a\nulimit -n 4096\numask 027\nmkdir -p /var/log/mq\nNODE_PORT=1"), want: "AMQP.Plain=[0.0.0.0:1]"},
		"commands in values that do not matter": {files: script("DAY=$(date +%F)\nLOG_BASE=/var/log/$DAY\nNODENAME=rabbit@`hostname -s`\nNODE_PORT=1"),
			want: "AMQP.Plain=[0.0.0.0:1] Cluster.Node="},
		"a command that the environment replaces": {files: script("NODE_IP_ADDRESS=$(hostname -i)"), env: pairs{"RABBITMQ_NODE_IP_ADDRESS": "::1"},
			want: "AMQP.Plain=[[::1]:5672]"},
		"watermark": {files: script("VM_MEMORY_HIGH_WATERMARK=25%"), want: "MemoryWatermark={0.25_0}"},
	})
}

func TestCompanionsAreFoundFromAnyVariableThatNamesTheirDirectory(t *testing.T) {
	files := pairs{
		"etc/rabbitmq.conf": "heartbeat = 1", "etc/advanced.config": "[{rabbit, [{channel_max, 2}]}].",
		"etc/enabled_plugins": "[].", "etc/" + variablesFile: "NODE_PORT=3",
	}
	for _, setting := range []string{
		"WARREN_CONFIG=etc/rabbitmq.conf", "WARREN_CONFIG_DIR=etc", "RABBITMQ_CONFIG_FILE=etc/rabbitmq", "RABBITMQ_CONFIG_FILES=etc",
		"RABBITMQ_CONFIG_FILES=etc/*.conf", "RABBITMQ_CONFIG_FILES=etc/conf.d/", "RABBITMQ_CONFIG_FILES=etc/conf.d/*.conf",
	} {
		t.Run(setting, func(t *testing.T) {
			env := pairs{"WARREN_CONFIG": ""}
			name, value, _ := strings.Cut(setting, "=")
			env[name] = value
			c, err := load(t, files, env, nil)
			wantFields(t, c, err, "Protocol.Heartbeat=1s Protocol.ChannelMax=2 HTTP.Plain=[] AMQP.Plain=[127.0.0.1:3] Warnings=[]")
		})
	}
}

func TestWhatCannotBeAppliedFromCompanionsAndVariablesIsNamed(t *testing.T) {
	for _, e := range []struct{ where, text, want string }{
		{"enabled_plugins", "rabbitmq_management", "enabled_plugins:1: this file holds Erlang terms"},
		{"enabled_plugins", "[a\nb].", ":2: this file holds Erlang terms, such as [a, b]. Here it should have a comma or ]"},
		{"enabled_plugins", "# note\n[].", "a comment starts with %"},
		{"enabled_plugins", "[a].\n[b].", "nothing after the list"},
		{"enabled_plugins", strings.Repeat("[", 100), "levels of nesting"},
		{"advanced.config", "[{rabbit, [\n{auth_backends, [ldap]}]}].", "advanced.config:2: auth_backends.1: Warren cannot honour"},
		{"advanced.config", `[{rabbit, [{default_pass, {encrypted, <<"hunter2">>}}]}].`, "default_pass: Warren cannot read this Erlang value"},
		{"advanced.config", `[{rabbit, [{default_pass, <<"hunter2>>}]}].`, "a string and >>"},
		{"advanced.config", "[{rabbit, [{ssl_options, [{eccs, [secp384r1]}]}]}].", "concern security (ssl)"},
		{"advanced.config", "[{rabbitmq_trust_store, [{directory, \"d\"}]}].", "cannot honour"},
		{"advanced.config", "[{rabbit, [{cluster_nodes, {['a@b'], disc}}]}].", "is not listed"},
		{"advanced.config", "[{rabbit, [{auth_backends, [{rabbit_auth_backend_ldap, rabbit_auth_backend_internal}]}]}].", "auth_backends.1: Warren cannot read"},
		{"advanced.config", `[{rabbitmq_management, [{listener, [inet6, {ip, "::1"}]}]}].`, "concern security"},
		{"advanced.config", "[{rabbit, [{loopback_users, [<<98, 111, 98>>]}]}].", "loopback_users: Warren cannot read"},
		{"advanced.config", "[{heartbeat, 5}].", "expected {application"},
		{"advanced.config", "[{rabbit, [" + strings.Repeat("{a, 1},", 5000) + "]}].", "more than 4096 settings"},
		{variablesFile, "\nNODE_IP_ADDRESS = 127.0.0.1", "rabbitmq-env.conf:2: Warren reads only lines of the form NAME=value"},
		{variablesFile, "if true; then NODE_PORT=1; fi", "runs no commands"},
		{variablesFile, "NODE_IP_ADDRESS=$(hostname -i)", ":1: NODE_IP_ADDRESS: Warren runs no commands"},
		{variablesFile, "IP=`hostname -i`\nRABBITMQ_NODE_IP_ADDRESS=${IP:-0.0.0.0}", ":2: RABBITMQ_NODE_IP_ADDRESS: Warren runs no commands"},
		{variablesFile, "set NODE_IP_ADDRESS=127.0.0.1", "only lines of the form NAME=value"},
		{variablesFile, ". /etc/default/more", "only lines of the form NAME=value"},
		{variablesFile, "DEFAULT_PASS=\"hunter2", "closing quote"},
		{variablesFile, "DEFAULT_PASS=hunter2\xE9", "not UTF-8"},
		{variablesFile, "A=x\n" + strings.Repeat("A=$A$A\n", 64), "expand to more than"},
		{variablesFile, "SERVER_START_ARGS='-rabbit ssl_listeners [5671]'", "concern security (ssl)"},
		{"RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS", `-rabbitmq_management listener [{ip,"127.0.0.1"}]`, "concern security (ip)"},
		{"RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS", "-config /etc/more", "concern security (-config)"},
		{"RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS", "-kernel inet_dist_use_interface {127,0,0,1}", "set distribution.listener.interface"},
		{"RABBITMQ_SERVER_ERL_ARGS", "-rabbit anonymous_login_user none", "concern security (anonymous_login)"},
		{"ERL_FLAGS", `-rabbit loopback_users [<<"a">>]`, "concern security (loopback_users)"},
		{"RABBITMQ_SSL_VERIFY", "verify_peer", "RABBITMQ_SSL_VERIFY: Warren cannot honour"},
	} {
		files, env := pairs{}, pairs{"WARREN_CLUSTER": ":1"}
		if e.where == strings.ToUpper(e.where) {
			env[e.where] = e.text
		} else {
			files[e.where] = e.text
		}
		_, err := loadLikeTheImage(t, files, env)
		if text := fmt.Sprint(err); !strings.Contains(text, e.want) || strings.Contains(text, "hunter2") {
			t.Errorf("%s with %.60q gave %.300q, want %q and no password", e.where, e.text, text, e.want)
		}
	}
}
