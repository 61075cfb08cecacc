package config

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/warrenmq/warren/internal/settings"
)

// socketKeys are the listeners.* keys of AMQP or of the stream protocol.
type socketKeys struct{ plain, secure addressKeys }

type addressKeys struct {
	addresses []string
	none      bool
}

// webKeys are the keys of the API's listener or of Prometheus's.
type webKeys struct {
	plain, secure hostPort
	// legacy is management.listener.*, which is either of the two.
	legacy       hostPort
	legacySecure bool
	noPlain      bool
	tls          tlsKeys
}

func (w *webKeys) configured() bool { return w.plain != (hostPort{}) || w.secure != (hostPort{}) }

type hostPort struct{ host, port string }

func (l *loader) listenerKeys() []key {
	return slices.Concat(
		l.amqp.plain.keys("listeners.tcp"), l.amqp.secure.keys("listeners.ssl"),
		l.stream.plain.keys("stream.listeners.tcp"), l.stream.secure.keys("stream.listeners.ssl"),
		l.tlsSchema("ssl_options", &l.tls),
		l.webSchema("management", &l.http), l.webSchema("prometheus", &l.metrics),
		l.http.legacy.keys("management.listener"), l.tlsSchema("management.listener.ssl_opts", &l.http.tls),
		[]key{
			{"ssl_options", oneOf(new(string), "none")},
			{"management.listener.ssl", boolean(&l.http.legacySecure)},
			{"management.listener.server.**", ignore("it tunes Erlang's web server")},
			{"management.path_prefix", urlPath(&l.HTTPPathPrefix, "")},
			{"prometheus.path", urlPath(&l.MetricsPath, "/")},
			{"prometheus.return_per_object_metrics", boolean(&l.MetricsPerObject)},
			{"stream.advertised_host", text(&l.StreamAdvertised.Host)},
			{"stream.advertised_port", integer(&l.StreamAdvertised.Port, 1, math.MaxUint16)},
			{"stream.advertised_tls_port", integer(&l.StreamAdvertised.TLSPort, 1, math.MaxUint16)},
		},
	)
}

func urlPath(to *string, root string) setter {
	return func(value string) error {
		if strings.ContainsAny(value, "?#%\"'<>{}\\ \t") {
			return fmt.Errorf("%.100q is not a plain path such as /warren", value)
		}
		*to = cmp.Or(strings.TrimSuffix("/"+strings.Trim(value, "/"), "/"), root)
		return nil
	}
}

func (a *addressKeys) keys(prefix string) []key {
	return []key{
		{prefix, func(value string) error {
			if a.none = value == "none"; !a.none {
				return fmt.Errorf("only none can be given here; an address goes into %s.default", prefix)
			}
			return nil
		}},
		{prefix + ".*", func(value string) error {
			address, err := parseListener(value)
			if _, port, _ := net.SplitHostPort(address); port == "0" || !slices.Contains(a.addresses, address) {
				a.addresses = append(a.addresses, address)
			}
			return err
		}},
	}
}

// parseListener reads PORT or HOST:PORT, where an IPv6 host needs no brackets.
func parseListener(value string) (string, error) {
	colon := strings.LastIndexByte(value, ':')
	host, port := strings.Trim(value[:max(colon, 0)], "[]"), value[colon+1:]
	address := net.JoinHostPort(host, port)
	if checkAddress(address) != nil || strings.Contains(host, ":") && net.ParseIP(host) == nil {
		return "", fmt.Errorf("%.100q is not a port or IP:PORT", value)
	}
	return address, nil
}

func checkAddress(address string) error {
	_, port, err := net.SplitHostPort(address)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	if err != nil {
		return fmt.Errorf("%.100q is not HOST:PORT, such as 127.0.0.1:5672, or :5672 for every interface", address)
	}
	return nil
}

func (h *hostPort) keys(prefix string) []key {
	return []key{
		{prefix + ".ip", host(&h.host)},
		{prefix + ".port", func(value string) error { h.port = value; return integer(new(int), 0, math.MaxUint16)(value) }},
	}
}

func host(to *string) setter {
	return func(value string) error {
		*to = strings.Trim(value, "[]")
		if strings.ContainsAny(*to, ":/ \"") && net.ParseIP(*to) == nil {
			return fmt.Errorf("%.100q is not an IP address or a host name", value)
		}
		return nil
	}
}

func (l *loader) webSchema(prefix string, w *webKeys) []key {
	keys := slices.Concat(w.plain.keys(prefix+".tcp"), w.secure.keys(prefix+".ssl"), l.tlsSchema(prefix+".ssl", &w.tls))
	keys = append(keys, key{prefix + ".tcp.listener", func(value string) error { w.noPlain = true; return oneOf(new(string), "none")(value) }})
	for name := range strings.FieldsSeq("compress idle_timeout inactivity_timeout request_timeout shutdown_timeout max_keepalive max_connections backlog") {
		for _, kind := range []string{".tcp.", ".ssl."} {
			keys = append(keys, key{prefix + kind + name, ignore("it tunes Erlang's web server")})
		}
	}
	return keys
}

func (l *loader) settleListeners() {
	if l.bind != "" {
		for _, p := range l.Protocols() {
			_, port, _ := net.SplitHostPort(p.Plain[0])
			p.Plain[0] = ":" + port
		}
	}
	l.amqp.settle(&l.AMQP)
	l.stream.settle(&l.Stream)
	l.fail("management.ssl", l.http.settle(&l.HTTP))
	l.fail("prometheus.ssl", l.metrics.settle(&l.Metrics))
}

func (s *socketKeys) settle(to *settings.Listeners) {
	s.plain.settle(&to.Plain)
	s.secure.settle(&to.Secure)
}

func (a *addressKeys) settle(to *[]string) {
	if a.none {
		*to = nil
	} else if a.addresses != nil {
		*to = a.addresses
	}
}

// settle leaves the plain listener out when only a TLS one is named, as RabbitMQ does.
func (w *webKeys) settle(to *settings.Listeners) error {
	_, usualPort, _ := net.SplitHostPort(to.Plain[0])
	if w.legacySecure {
		w.secure = hostPort{cmp.Or(w.secure.host, w.legacy.host), cmp.Or(w.secure.port, w.legacy.port, usualPort)}
	} else {
		w.plain = hostPort{cmp.Or(w.plain.host, w.legacy.host), cmp.Or(w.plain.port, w.legacy.port)}
	}
	if w.secure.port != "" {
		to.Plain, to.Secure = nil, []string{net.JoinHostPort(w.secure.host, w.secure.port)}
	} else if w.secure.host != "" || w.tls.CertFile != "" || w.tls.VerifyPeer {
		return errors.New("TLS is set up without a port for it")
	}
	if w.noPlain {
		to.Plain = nil
	} else if w.plain != (hostPort{}) {
		to.Plain = []string{net.JoinHostPort(w.plain.host, cmp.Or(w.plain.port, usualPort))}
	}
	return nil
}

// narrowDefaultStream keeps a stream listener that nobody asked for from being a way
// around what was asked of AMQP. RabbitMQ opens none unless its plugin is enabled.
func (l *loader) narrowDefaultStream(own map[string]entry) {
	_, keyed := own["stream"]
	if keyed || l.overridden(Option{Name: "stream"}) || l.stream.plain.addresses != nil || l.Stream.Plain == nil {
		return
	}
	switch {
	case l.AMQP.Plain == nil && l.AMQP.Secure != nil:
		if l.Stream.Plain = nil; l.Stream.Secure == nil {
			l.warn("the stream protocol is off, because AMQP has only TLS listeners: set stream.listeners.ssl.default, or stream.listeners.tcp = none")
		}
	case l.AMQP.Plain != nil && everyInterface(l.Stream.Plain[0]) && !slices.ContainsFunc(l.AMQP.Plain, everyInterface):
		host, _, _ := net.SplitHostPort(l.AMQP.Plain[0])
		_, port, _ := net.SplitHostPort(l.Stream.Plain[0])
		l.Stream.Plain = []string{net.JoinHostPort(host, port)}
	}
}

func everyInterface(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	return host == "" || net.ParseIP(host).IsUnspecified()
}
