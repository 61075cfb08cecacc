package config

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// maxErlangSettings bounds the work of replacing earlier entries.
const maxErlangSettings = 4096

// erlangSecurity finds the Erlang settings whose absence would open the node up.
var erlangSecurity = regexp.MustCompile(`ssl|tls|auth_|default_(?:pass|user|permissions)|tcp_listeners|anonymous_login|credential_validator|` +
	`password_hashing|trust_store|proxy_protocol|restrictions|login_session_timeout|disable_basic_auth|` +
	`\{\s*ip\s*,|\.ip$|\.(?:tcp|listener)\.\d|(?:^|\s)-(?:config|args_file)\s|loopback_users[\s,'"]*\[\s*[^\s\]]`)

// checkErlang is for settings that Warren does not apply.
func (l *loader) checkErlang(place, settings string) {
	if found := erlangSecurity.FindString(settings); found != "" {
		name, _, _ := strings.Cut(found, "[")
		l.fail(place, fmt.Errorf("Warren does not apply these Erlang settings, and they seem to concern security (%s): move them into rabbitmq.conf",
			strings.Trim(name, "{., \t\r\n'\"")))
	} else {
		l.warn("%s is ignored: Warren does not apply it", place)
	}
}

// keyPrefixes say what each application's settings start with in rabbitmq.conf.
var keyPrefixes = map[string]string{
	"rabbit": "", "kernel": "kernel.", "ssl": "ssl.",
	"rabbitmq_management": "management.", "rabbitmq_prometheus": "prometheus.", "rabbitmq_stream": "stream.",
	"rabbitmq_web_dispatch": "http_dispatch.", "rabbitmq_trust_store": "trust_store.",
}

// translation rewrites the terms of advanced.config as keys of rabbitmq.conf, so that
// one schema applies, warns about or refuses a setting in either form.
type translation struct {
	file    string
	entries []entry
	count   int
}

// addErlangFile adds a file's settings to entries, in place of those that it repeats.
func (l *loader) addErlangFile(entries []entry, path string) []entry {
	t := translation{file: path, entries: entries}
	for _, application := range l.readTerms(path) {
		place := fmt.Sprintf("%s:%d", path, application.line)
		name, values, _ := application.pair()
		prefix, known := keyPrefixes[name]
		switch {
		case values.kind != list || !allPairs(values):
			l.fail(place, errors.New("expected {application, [{key, value}, ...]}"))
		case known:
			t.addPairs(prefix, values)
		default:
			l.warn("%s: %s is ignored: Warren does not have this application", place, name)
		}
	}
	if t.count > maxErlangSettings {
		l.fail(path, fmt.Errorf("there are more than %d settings", maxErlangSettings))
	}
	return t.entries
}

func allPairs(values term) bool {
	return !slices.ContainsFunc(values.items, func(item term) bool { _, _, ok := item.pair(); return !ok })
}

// set takes a list or a tuple as a value that cannot be read.
func (t *translation) set(key string, value term) {
	t.count++
	t.entries = append(t.entries, entry{file: t.file, line: value.line, key: key, value: value.text, erlang: true})
}

// replace forgets what earlier files gave a key, since a list in Erlang is the whole list.
func (t *translation) replace(key string) {
	t.entries = slices.DeleteFunc(t.entries, func(e entry) bool { return e.key == key || strings.HasPrefix(e.key, key+".") })
}

func (t term) saying(text string) term { return term{text: text, line: t.line} }

func (t *translation) addPairs(prefix string, values term) {
	renamed := map[string]string{
		"tcp_listeners": "listeners.tcp", "ssl_listeners": "listeners.ssl", "tcp_config": "tcp", "ssl_config": "ssl",
		"num_ssl_acceptors": "num_acceptors.ssl",
	}
	for _, item := range values.items {
		if name, value, _ := item.pair(); t.count <= maxErlangSettings {
			t.add(prefix+cmp.Or(renamed[name], name), value)
		}
	}
}

func (t *translation) add(key string, value term) {
	// In these lists a pair is one item: {Host, Port}, or {Authentication, Authorisation}.
	pairsAreItems := strings.Contains(key, "listeners.") || strings.HasSuffix(key, "auth_backends")
	if value.kind == list && len(value.items) > 0 && allPairs(value) && !pairsAreItems {
		t.addPairs(key+".", value)
		return
	}
	t.replace(key)
	name, inner, isPair := value.pair()
	switch {
	case key == "kernel.inet_dist_use_interface":
		t.set("distribution.listener.interface", address(value))
	case strings.HasSuffix(key, ".ip"):
		t.set(key, address(value))
	case key == "consumer_timeout" && (value.text == "undefined" || value.text == "false"):
		t.set(key, value.saying("infinity"))
	case strings.HasSuffix(key, "load_definitions") && value.text == "none":
	case key == "management.path_prefix" && value.kind == scalar:
		t.set(key, value.saying(cmp.Or(value.text, "/")))
	case key == "default_queue_type":
		t.set(key, value.saying(strings.TrimSuffix(strings.TrimPrefix(value.text, "rabbit_"), "_queue")))
	case strings.HasSuffix(key, ".formatter") && name == "rabbit_logger_json_fmt":
		t.set(key, value.saying("json"))
	case strings.HasSuffix(key, ".formatter") && isPair:
		t.set(key, value.saying("plaintext"))
	case (key == "vm_memory_high_watermark" || key == "disk_free_limit") && isPair:
		t.set(key+"."+strings.TrimPrefix(name, "mem_"), inner)
	case key == "vm_memory_high_watermark":
		t.set(key+".relative", value)
	case key == "disk_free_limit":
		t.set(key+".absolute", value)
	case key == "cluster_nodes" && value.kind == tuple && len(value.items) == 2:
		t.addEach("cluster_formation.classic_config.nodes", value.items[0].items)
	case value.kind == list:
		t.addList(key, value)
	default:
		t.set(key, value)
	}
}

func (t *translation) addList(key string, value term) {
	setEachName := func() {
		for _, item := range value.items {
			if item.text == "" {
				t.set(key, item) // A name that cannot be read stops the start.
			} else {
				t.set(key+"."+item.text, item.saying("true"))
			}
		}
	}
	switch {
	case key == "loopback_users":
		t.set(key, value.saying("none"))
		setEachName()
	case key == "default_user_tags":
		t.set(key+".administrator", value.saying("false"))
		setEachName()
	case key == "default_permissions" && len(value.items) == 3:
		for i, access := range []string{".configure", ".write", ".read"} {
			t.set(key+access, value.items[i].saying(cmp.Or(value.items[i].text, "^$")))
		}
	case len(value.items) == 0 && (key == "management.tcp" || key == "prometheus.tcp"):
		t.set(key+".listener", value.saying("none"))
	case len(value.items) == 0:
		t.set(key, value.saying("none"))
	default:
		t.addEach(key, value.items)
	}
}

// addEach numbers a list's items. A listener among them may be {Host, Port} or {Host, Port, Family}.
func (t *translation) addEach(key string, items []term) {
	for i, item := range items {
		if strings.Contains(key, "listeners.") && item.kind == tuple && len(item.items) >= 2 {
			if host := address(item.items[0]).text; host != "" {
				item = item.saying(host + ":" + item.items[1].text)
			}
		}
		t.set(key+"."+strconv.Itoa(i+1), item)
	}
}

// address turns {127,0,0,1}, or the eight numbers of an IPv6 address, into text.
func address(value term) term {
	format, separator := "%d", "."
	if len(value.items) == 8 {
		format, separator = "%x", ":"
	} else if len(value.items) != 4 {
		return value
	}
	var parts []string
	for _, item := range value.items {
		n, err := strconv.ParseUint(item.text, 10, 16)
		if err != nil {
			return value
		}
		parts = append(parts, fmt.Sprintf(format, n))
	}
	return value.saying(strings.Join(parts, separator))
}
