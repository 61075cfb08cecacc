package config

import (
	"crypto/tls"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
)

type pairs = map[string]string

// load writes the files into a new working directory, and reads rabbitmq.conf.
func load(t *testing.T, files, env, flags pairs) (*Config, error) {
	t.Chdir(t.TempDir())
	for name, content := range files {
		if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return Load(flags, func(name string) string {
		if value, set := env[name]; set || name != "WARREN_CONFIG" {
			return value
		}
		return "rabbitmq.conf"
	})
}

// wantFields takes Field.Path=value words, with values as fmt prints them and _ for a space.
func wantFields(t *testing.T, c *Config, err error, fields string) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
	for field := range strings.FieldsSeq(fields) {
		path, want, _ := strings.Cut(field, "=")
		v := reflect.ValueOf(c)
		for name := range strings.SplitSeq(path, ".") {
			v = reflect.Indirect(v).FieldByName(name)
		}
		if got := strings.ReplaceAll(filepath.ToSlash(fmt.Sprint(v)), " ", "_"); got != want {
			t.Errorf("%s is %s, want %s", path, got, want)
		}
	}
}

func TestFiles(t *testing.T) {
	for name, c := range map[string]struct{ file, want string }{
		"empty":          {"", "AMQP.Plain=[127.0.0.1:5672] Access.LoopbackUsers=[guest] Warnings=[]"},
		"windows":        {"\uFEFF# sized\r\nheartbeat\t=  5 # s\r\n\r\n  channel_max=0\r\n", "Protocol.Heartbeat=5s Protocol.ChannelMax=65535"},
		"utf-16":         {"\xFF\xFEh\x00e\x00a\x00r\x00t\x00b\x00e\x00a\x00t\x00=\x007\x00", "Protocol.Heartbeat=7s"},
		"capitals":       {"loopback_users.guest = False", "Access.LoopbackUsers=[]"},
		"last wins":      {"heartbeat = soon\nheartbeat = 20", "Protocol.Heartbeat=20s"},
		"quotes":         {"default_pass = 'a#b = c' # why\ndefault_user = \"x\"\ndefault_vhost = a;b#c", `FirstBoot.Password=a#b_=_c FirstBoot.User="x" FirstBoot.Vhost=a;b`},
		"variables":      {"cluster_name = $(SITE)-$(SITE)\ndefault_pass = $(TRICKY)", "Cluster.Name=oslo-oslo FirstBoot.Password=#$(SITE)"},
		"listeners":      {"listeners.tcp.a = 1\nlisteners.tcp.b = ::1:2\nlisteners.tcp.c = [::]:3\nlisteners.tcp.d = 10.0.0.1:4\nlisteners.tcp.e = 1", "AMQP.Plain=[:1_[::1]:2_[::]:3_10.0.0.1:4]"},
		"only TLS":       {"listeners.tcp = none\nlisteners.tcp.a = 1\nlisteners.ssl.default = 5671\nmanagement.ssl.port = 15671", "AMQP.Plain=[] AMQP.Secure=[:5671] HTTP.Plain=[] HTTP.Secure=[:15671]"},
		"both":           {"management.ssl.port = 2\nmanagement.tcp.ip = ::1", "HTTP.Plain=[[::1]:15672] HTTP.Secure=[:2]"},
		"old keys":       {"management.listener.port = 8\nmanagement.listener.ssl = false\nloopback_users.guest = false", "HTTP.Plain=[:8] Access.LoopbackUsers=[]"},
		"old TLS":        {"management.listener.port = 8\nmanagement.listener.ssl = true\nmanagement.listener.ssl_opts.certfile = c", "HTTP.Plain=[] HTTP.Secure=[:8] HTTP.TLS.KeyFile=c"},
		"bind":           {"warren.bind = 10.0.0.1\nmanagement.tcp.port = 2\nwarren.stream = off", "AMQP.Plain=[10.0.0.1:5672] HTTP.Plain=[10.0.0.1:2] Stream.Plain=[]"},
		"paths":          {"management.path_prefix = mq/\nprometheus.path = /m", "HTTPPathPrefix=/mq MetricsPath=/m"},
		"nack":           {"quorum_queue.nack_counts_as_failure = true", "NackCountsAsFailure=true Warnings=[]"},
		"absolute wins":  {"vm_memory_high_watermark.absolute = 1MiB\nvm_memory_high_watermark.relative = 0.4\ndisk_free_limit.absolute = 2GB", "MemoryWatermark={0_1048576} DiskFreeLimit={0_2000000000}"},
		"tags":           {"default_user_tags.monitoring = true\ndefault_user_tags.administrator = false", "FirstBoot.Tags=[monitoring]"},
		"access":         {"loopback_users.ops.bot = true\nanonymous_login_user = none\nauth_backends.1 = internal", "Access.LoopbackUsers=[guest_ops.bot] Access.Mechanisms=[PLAIN_AMQPLAIN]"},
		"no anonymous":   {"anonymous_login_pass = none\nanonymous_login_user = guest", "Access.Mechanisms=[PLAIN_AMQPLAIN]"},
		"peer interface": {"warren.cluster = :25672\ndistribution.listener.interface = 10.0.0.1", "Cluster.Listen=10.0.0.1:25672"},
		"connections":    {"max_connections = 500\nranch_connection_max = 900\nconnection_max = infinity\nmax_channels_per_connection = 64", "Protocol.MaxConnections=500 Protocol.ChannelMax=64"},
		"any consumers":  {"consumer_max_per_channel = infinity", "Quotas={0_0_0_0_2147483647_0_[]} Warnings=[]"},
		"quotas":         {"vhost_max = 1\ncluster_queue_limit = 2\ncluster_exchange_limit = infinity\nchannel_max_per_node = 4\nconsumer_max_per_channel = 3\nmanagement.http.max_body_size = 5\nqueue_types.stream.enabled = false\nqueue_types.quorum.enabled = true", "Quotas={1_2_0_4_3_5_[stream]} Warnings=[]"},
		"versions":       {"ssl_options.versions.1 = tlsv1.2\nssl_options.versions.2 = tlsv1.1", fmt.Sprint("TLS.MaxVersion=", tls.VersionTLS12)},
		"log":            {"log.console.level = warning\nlog.file = false\nlog.dir = x", "Log.ConsoleLevel=WARN Log.File="},
		"only peer":      {"warren.node = rabbit@a\ncluster_formation.classic_config.nodes.1 = rabbit@a", "Cluster.Listen= Cluster.Peers=[] Cluster.Node=rabbit@a"},
		"peers":          {"warren.node = rabbit@a\ncluster_formation.classic_config.nodes.1 = rabbit@a\ncluster_formation.classic_config.nodes.2 = rabbit@b", "Cluster.Listen=:25672 Cluster.Peers=[{rabbit@a_a:25672}_{rabbit@b_b:25672}] Cluster.Secret=cookie"},
	} {
		t.Run(name, func(t *testing.T) {
			config, err := load(t, pairs{"rabbitmq.conf": c.file}, pairs{"SITE": "oslo", "TRICKY": "#$(SITE)", "RABBITMQ_ERLANG_COOKIE": "cookie"}, nil)
			wantFields(t, config, err, c.want)
		})
	}
}

func TestMistakesAreNamed(t *testing.T) {
	for file, want := range map[string]string{
		"# a\r\n\r\nlistener.tcp.default = 1":            ":3: unknown key listener.tcp.default; did you mean listeners.tcp.default?",
		"Default_User = a":                               "did you mean default_user?",
		"vm_memory_high_watermark = 0.4":                 "did you mean vm_memory_high_watermark.relative?",
		"ssl_options.verfy = verify_peer":                "did you mean ssl_options.verify?",
		"management.ssl.verfy = verify_peer":             "did you mean management.ssl.verify?",
		"data = here":                                    "did you mean warren.data?",
		"a = 1\nb = 2":                                   ":2: unknown key b",
		"default_pass hunter2":                           ":1: expected key = value",
		"default_pass = 'hunter2":                        "must end at the next '",
		"default_pass = hunter2\xE9":                     "not UTF-8",
		"default_pass = encrypted:hunter2":               "does not decrypt",
		"default_pass = # none":                          "default_pass has no value",
		"default_pass = $(NOWHERE)":                      `"NOWHERE" is not set`,
		"; note":                                         "a comment starts with #",
		"[{rabbit, []}].":                                "Erlang terms",
		"log.console = yes":                              `"yes" is not true or false`,
		"heartbeat = 65536":                              "from 0 to 65535",
		"vm_memory_high_watermark.relative = NaN":        "from 0 to 1",
		"disk_free_limit.absolute = 1.5GB":               "is not a size",
		"listeners.tcp.1 = ::1":                          "not a port or IP:PORT",
		"listeners.tcp = 5672":                           "listeners.tcp.default",
		"default_permissions.read = .*":                  "all of configure, write and read",
		"auth_backends.1.authn = ldap":                   "cannot honour",
		"ssl_options.crl_check = true":                   "cannot honour",
		"ssl_options.password = hunter2":                 "cannot honour",
		"proxy_protocol = true":                          "cannot honour",
		"prometheus.authentication.enabled = true":       "cannot honour",
		"ssl_options.fail_if_no_peer_cert = true":        "would check nothing",
		"ssl_options.versions.1 = tlsv1.1":               "leave nothing",
		"management.ssl.certfile = c":                    "without a port",
		"ssl_options.ciphers.1 = TLS_AES_256_GCM_SHA384": "cannot be chosen",
		"cluster_formation.peer_discovery_backend = k8s": "cannot discover peers",
		"cluster_formation.classic_config.nodes.1 = a@b": "is not listed",
		strings.Repeat("x\n", 100):                       "and 80 more problems",
		strings.Repeat("#", maxFileBytes+1):              "is larger than",
	} {
		_, err := load(t, pairs{"rabbitmq.conf": file}, nil, nil)
		if text := fmt.Sprint(err); !strings.Contains(text, want) || strings.Contains(text, "hunter2") {
			t.Errorf("%.60q gave %q, want %q and no password", file, text, want)
		}
	}
}

func TestWhatHasNoEffectIsWarnedAbout(t *testing.T) {
	c, err := load(t, pairs{
		"rabbitmq.conf":   "mqtt.listeners.tcp.1 = 1883\ndefault_pass = a#b\nauth_mechanisms.1 = EXTERNAL",
		"enabled_plugins": "[rabbitmq_management,rabbitmq_shovel]. % rabbitmq_top",
		"advanced.config": "[{rabbit, [{msg_store_io_batch_size, 4096}]}].",
	}, pairs{"RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": "-rabbit loopback_users []"}, nil)
	want := `^.*plugin rabbitmq_shovel\n.*:1: mqtt.listeners.tcp.1 is ignored.*\n.*:2: default_pass ends at the #.*\n` +
		`advanced.config:1: msg_store_io_batch_size is ignored.*\n.*EXTERNAL.*\n.*ERL_ARGS is ignored.*$`
	if got := strings.Join(c.Warnings, "\n"); err != nil || !regexp.MustCompile(want).MatchString(got) {
		t.Errorf("got %v and\n%s", err, got)
	}
}

func TestPrecedence(t *testing.T) {
	files := pairs{
		"rabbitmq.conf":  "warren.node = file\nwarren.data = file\nlisteners.tcp.1 = 10.0.0.1:1\nheartbeat = 1\ndefault_user = file\nwarren.cluster_secret_file = absent",
		"conf.d/20.conf": "heartbeat = 3", "conf.d/10.conf": "heartbeat = 2\nchannel_max = 2", "conf.d/30.conf.bak": "?",
		"secret": "from-file\n",
	}
	env := pairs{"WARREN_CLUSTER_SECRET_FILE": "secret"}
	c, err := load(t, files, env, nil)
	wantFields(t, c, err, "Cluster.Node=file DataDir=file Protocol.Heartbeat=3s Protocol.ChannelMax=2 Cluster.Secret=from-file")

	env["RABBITMQ_NODENAME"], env["RABBITMQ_MNESIA_BASE"], env["RABBITMQ_NODE_PORT"], env["RABBITMQ_DEFAULT_USER"] = "rabbit", "base", "2", "ann"
	c, err = load(t, files, env, nil)
	wantFields(t, c, err, "Cluster.Node=rabbit DataDir=base/warren AMQP.Plain=[10.0.0.1:2] FirstBoot.User=ann")

	env["WARREN_NODE"], env["WARREN_DATA"], env["WARREN_AMQP"] = "variable", "variable", "nonsense"
	c, err = load(t, files, env, pairs{"data": "flag", "amqp": "h:3,:4", "bind": "::1"})
	wantFields(t, c, err, "Cluster.Node=variable DataDir=flag AMQP.Plain=[h:3_[::1]:4] HTTP.Plain=[[::1]:15672]")
}

func TestOnlyRabbitMQsVariableMayNameAMissingFile(t *testing.T) {
	if _, err := load(t, nil, nil, nil); err == nil {
		t.Error("a missing file was accepted")
	}
	c, err := load(t, pairs{"conf.d/a.conf": "heartbeat = 4"}, pairs{"WARREN_CONFIG": "", "RABBITMQ_CONFIG_FILE": "r.conf"}, nil)
	wantFields(t, c, err, "Protocol.Heartbeat=4s Warnings=[RABBITMQ_CONFIG_FILE:_r.conf_does_not_exist]")
}

func FuzzFile(f *testing.F) {
	f.Add([]byte("listeners.tcp.1 = ::1:5\r\ndefault_pass = '$(A)#' # c\nssl_options.ciphers.1 = x\nwarren.peers = a=b:1\nmanagement.listener.ssl = true"))
	f.Add([]byte(`[{"::1", 1}, {{127,0,0,1}, 2}, {a, #{'b' => <<"c"/utf8>>}}]. % d`))
	f.Add([]byte("export A=\"${B:-x}\" C='d' # e\nulimit -n 1"))
	f.Fuzz(func(t *testing.T, content []byte) {
		env := func(name string) string { return pairs{"A": "a", "WARREN_CLUSTER_SECRET_FILE": os.DevNull}[name] }
		entries, _ := parse("f", string(content), env)
		for _, e := range entries {
			if strings.ContainsAny(e.value, "'$") {
				continue
			}
			again, problems := parse("f", e.key+" = '"+e.value+"'", env)
			if len(again) != 1 || again[0].key != e.key || again[0].value != e.value {
				t.Fatalf("%+v, written out, reads as %+v %v", e, again, problems)
			}
		}
		newLoader(nil, env).apply(entries)
		newLoader(nil, env).parseVariables("f", string(content))
		if terms, err := parseList("f", string(content)); err == nil {
			var translated translation
			translated.add("listeners.tcp", term{kind: list, items: terms})
			translated.add("ssl_options", term{kind: list, items: terms})
			newLoader(nil, env).apply(translated.entries)
		}
	})
}
