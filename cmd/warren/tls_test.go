//go:build unix

package main

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/rabbitmq/rabbitmq-stream-go-client/pkg/stream"

	"github.com/warrenmq/warren/test/brokertest"
)

// issue returns a certificate with its chain, signed by itself if there is no parent.
// Slashes in the name divide it into several common names.
func issue(t *testing.T, name string, parent *tls.Certificate) *tls.Certificate {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	brokertest.Must(t, err)
	var subject pkix.Name
	for commonName := range strings.SplitSeq(name, "/") {
		subject.ExtraNames = append(subject.ExtraNames, pkix.AttributeTypeAndValue{Type: []int{2, 5, 4, 3}, Value: commonName})
	}
	template := &x509.Certificate{
		Subject: subject, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotAfter: time.Now().AddDate(1, 0, 0), IsCA: strings.HasSuffix(name, "CA"), BasicConstraintsValid: true,
	}
	if parent == nil {
		parent = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, parent.Leaf, key.Public(), parent.PrivateKey)
	brokertest.Must(t, err)
	leaf, err := x509.ParseCertificate(der)
	brokertest.Must(t, err)
	return &tls.Certificate{Certificate: append([][]byte{der}, parent.Certificate...), PrivateKey: key, Leaf: leaf}
}

func (m machine) writePair(name string, c *tls.Certificate) {
	key, err := x509.MarshalPKCS8PrivateKey(c.PrivateKey)
	brokertest.Must(m.t, err)
	m.write(name+".pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: c.Certificate[0]})))
	m.write(name+".key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
}

const tlsEverywhere = `
listeners.tcp = none
listeners.ssl.default = 0
stream.listeners.tcp = none
stream.listeners.ssl.1 = 0
management.ssl.port = 0
prometheus.ssl.port = 0
prometheus.ssl.verify = verify_peer
prometheus.ssl.versions.1 = tlsv1.3
management.ssl.ciphers.1 = ECDHE-ECDSA-AES256-GCM-SHA384
ssl_options.cacertfile = ca.pem
ssl_options.certfile = server.pem
ssl_options.keyfile = server.key
ssl_options.verify = verify_peer
ssl_options.depth = 0
auth_mechanisms.1 = EXTERNAL
auth_mechanisms.2 = PLAIN
ssl_cert_login_from = common_name
`

func TestVerifyPeerRefusesAClientWithNoCertificateUnlessToldNotTo(t *testing.T) {
	t.Parallel()
	for _, optional := range []bool{false, true} {
		m, ca := newMachine(t), issue(t, "CA", nil)
		m.writePair("ca", ca)
		m.writePair("server", issue(t, "server", ca))
		file := tlsEverywhere + "management.ssl.verify = verify_peer\nprometheus.ssl.versions.2 = tlsv1.2\n"
		if optional {
			for _, prefix := range []string{"ssl_options", "management.ssl", "prometheus.ssl"} {
				file += prefix + ".fail_if_no_peer_cert = false\n"
			}
		}
		n := m.serve("--config", m.write("rabbitmq.conf", file))
		// In TLS 1.2 the client learns of a refusal within the handshake.
		client := &tls.Config{RootCAs: x509.NewCertPool(), MaxVersion: tls.VersionTLS12}
		client.RootCAs.AddCert(ca.Leaf)
		for _, protocol := range []string{"amqp", "stream", "http", "http/prometheus"} {
			socket, err := tls.Dial("tcp", n.address(protocol), client)
			if err == nil {
				_ = socket.Close()
			}
			if (err == nil) != optional {
				t.Errorf("%s, with the certificate optional = %t: %v", protocol, optional, err)
			}
		}
	}
}

func TestTLSOnEveryListener(t *testing.T) {
	t.Parallel()
	m, ca := newMachine(t), issue(t, "CA", nil)
	m.writePair("ca", ca)
	m.writePair("server", issue(t, "first", ca))
	n := m.serve("--config", m.write("rabbitmq.conf", tlsEverywhere))
	if log := n.log(); strings.Contains(log, "started TCP listener") || strings.Count(log, "started TLS (SSL) listener on 127.0.0.1:") != 4 {
		t.Fatalf("want four listeners, all with TLS:\n%s", log)
	}
	guest := issue(t, "guest", ca)
	showing := func(c *tls.Certificate) *tls.Config {
		config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "127.0.0.1"}
		config.RootCAs.AddCert(ca.Leaf)
		if c != nil {
			config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return c, nil }
		}
		return config
	}

	url := "amqps://" + n.address("amqp")
	conn, err := amqp.DialTLS_ExternalAuth(url, showing(guest))
	brokertest.Must(t, err)
	for who, c := range map[string]*tls.Certificate{
		"no certificate": nil, "no such user": issue(t, "mallory", ca), "two common names": issue(t, "mallory/guest", ca),
		"another authority": issue(t, "guest", issue(t, "other CA", nil)), "too long a chain": issue(t, "guest", issue(t, "middle CA", ca)),
	} {
		if _, err := amqp.DialTLS_ExternalAuth(url, showing(c)); err == nil {
			t.Errorf("a client with %s logged in", who)
		}
	}

	streams, err := stream.NewEnvironment(stream.NewEnvironmentOptions().
		SetUri("rabbitmq-stream+tls://guest:guest@" + n.address("stream") + "/%2f").SetTLSConfig(showing(guest)))
	brokertest.Must(t, err)
	brokertest.Must(t, streams.DeclareStream("events", nil))
	brokertest.Must(t, streams.Close())

	get := func(url string, config *tls.Config) (string, error) {
		response, err := (&http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}).Get(url)
		if err != nil {
			return "", err
		}
		defer func() { _ = response.Body.Close() }()
		body, err := io.ReadAll(response.Body)
		return tls.CipherSuiteName(response.TLS.CipherSuite) + string(body), err
	}
	page, err := get("https://guest:guest@"+n.address("http")+"/api/connections", showing(nil))
	brokertest.Must(t, err)
	wantText(t, page, "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384", `"auth_mechanism":"EXTERNAL"`)
	metrics, older := "https://"+n.address("http/prometheus")+"/metrics", showing(guest)
	page, err = get(metrics, showing(guest))
	brokertest.Must(t, err)
	wantText(t, page, "rabbitmq_connections")
	older.MaxVersion = tls.VersionTLS12
	for who, config := range map[string]*tls.Config{"no certificate": showing(nil), "TLS 1.2": older} {
		if _, err := get(metrics, config); err == nil {
			t.Errorf("a client with %s read the metrics", who)
		}
	}

	served := func(protocol string) string {
		socket, err := tls.Dial("tcp", n.address(protocol), showing(guest))
		brokertest.Must(t, err)
		defer func() { _ = socket.Close() }()
		return socket.ConnectionState().PeerCertificates[0].Subject.CommonName
	}
	m.write("server.pem", "half written")
	brokertest.Eventually(t, "the old certificate stands in for a broken one", func() bool {
		return served("amqp") == "first" && strings.Contains(n.log(), "Keeping the previous TLS certificate")
	})
	m.writePair("server", issue(t, "renewed", ca))
	for _, protocol := range []string{"amqp", "stream", "http", "http/prometheus"} {
		brokertest.Eventually(t, protocol+" serves the new certificate", func() bool { return served(protocol) == "renewed" })
	}
	_, err = conn.Channel()
	brokertest.Must(t, err)
}
