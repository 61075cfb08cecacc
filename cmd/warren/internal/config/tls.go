package config

import (
	"cmp"
	"crypto/tls"
	"errors"
	"slices"
	"strings"

	"github.com/warrenmq/warren/internal/settings"
)

// tlsKeys are ssl_options.*, or the same keys under management.ssl or prometheus.ssl.
type tlsKeys struct {
	settings.TLS
	versions, ciphers []string
	// certOptional says that fail_if_no_peer_cert = false was written out.
	certOptional bool
}

func (l *loader) tlsSchema(prefix string, t *tlsKeys) []key {
	keys := []key{
		{"certfile", l.path(&t.CertFile)},
		{"keyfile", l.path(&t.KeyFile)},
		{"cacertfile", l.path(&t.CAFile)},
		{"verify", func(value string) error {
			t.VerifyPeer = value == "verify_peer"
			return oneOf(new(string), "verify_peer", "verify_none")(value)
		}},
		{"fail_if_no_peer_cert", func(value string) error {
			err := boolean(&t.RequirePeerCert)(value)
			t.certOptional = !t.RequirePeerCert
			return err
		}},
		{"depth", func(value string) error {
			t.MaxIntermediates = new(int)
			return integer(t.MaxIntermediates, 0, 255)(value)
		}},
		{"versions.*", func(value string) error {
			if t.versions = append(t.versions, value); value == "tlsv1" || value == "tlsv1.1" {
				return ignored("Warren speaks TLS 1.2 and 1.3 only")
			}
			return oneOf(new(string), "tlsv1.2", "tlsv1.3")(value)
		}},
		{"ciphers.*", func(value string) error {
			if t.ciphers = append(t.ciphers, value); findSuite(value) == nil {
				return ignored("Warren does not have this cipher suite")
			}
			return nil
		}},
		{"password", refuse("it reads only keys that are not encrypted")},
		{"crl_check", refuse("it does not check revocation lists", "false")},
		{"verify_fun.**", refuse("it runs no Erlang")},
		{"psk_identity", refuse("it has no pre-shared keys")},
	}
	for name := range strings.FieldsSeq("cert key.** cacerts.**") {
		keys = append(keys, key{name, refuse("it reads certificates and keys only from certfile, keyfile and cacertfile")})
	}
	for name := range strings.FieldsSeq(`honor_cipher_order honor_ecc_order client_renegotiation secure_renegotiate reuse_sessions
		dh dhfile hibernate_after log_alert log_level bypass_pem_cache crl_sources.**`) {
		keys = append(keys, key{name, ignore("Go's TLS decides this; it never renegotiates")})
	}
	for i := range keys {
		keys[i].pattern = prefix + "." + keys[i].pattern
	}
	return keys
}

// findSuite knows a suite by its standard name and by OpenSSL's.
func findSuite(name string) *tls.CipherSuite {
	toOpenSSL := strings.NewReplacer("TLS_", "", "WITH_", "", "AES_", "AES", "CBC_", "", "POLY1305_SHA256", "POLY1305", "_", "-")
	for _, suite := range tls.CipherSuites() {
		if name == suite.Name || name == toOpenSSL.Replace(suite.Name) {
			return suite
		}
	}
	return nil
}

func (l *loader) settleTLS() {
	l.fail("ssl_options", l.tls.settle())
	l.TLS = l.tls.TLS
	// A browser is not asked for a certificate just because AMQP clients are.
	web := func(name string, t *tlsKeys, to *settings.Listeners) {
		if t.CertFile == "" {
			t.CertFile, t.KeyFile = l.TLS.CertFile, l.TLS.KeyFile
		}
		t.CAFile = cmp.Or(t.CAFile, l.TLS.CAFile)
		l.fail(name, t.settle())
		to.TLS = &t.TLS
	}
	web("management.ssl", &l.http.tls, &l.HTTP)
	web("prometheus.ssl", &l.metrics.tls, &l.Metrics)
}

func (t *tlsKeys) settle() error {
	t.KeyFile = cmp.Or(t.KeyFile, t.CertFile)
	if t.RequirePeerCert && !t.VerifyPeer {
		return errors.New("fail_if_no_peer_cert = true would check nothing without verify = verify_peer")
	}
	t.RequirePeerCert = t.VerifyPeer && !t.certOptional
	allow12 := t.versions == nil || slices.Contains(t.versions, "tlsv1.2")
	allow13 := t.versions == nil || slices.Contains(t.versions, "tlsv1.3")
	if t.ciphers != nil {
		newest := map[uint16]bool{}
		for _, name := range t.ciphers {
			if suite := findSuite(name); suite != nil && slices.Contains(suite.SupportedVersions, tls.VersionTLS13) {
				newest[suite.ID] = true
			} else if suite != nil {
				t.CipherSuites = append(t.CipherSuites, suite.ID)
			}
		}
		if allow13 && len(newest) > 0 && len(newest) < 3 {
			return errors.New("the suites of TLS 1.3 cannot be chosen: list all of TLS_AES_128_GCM_SHA256, TLS_AES_256_GCM_SHA384 and TLS_CHACHA20_POLY1305_SHA256, or none")
		}
		allow12, allow13 = allow12 && t.CipherSuites != nil, allow13 && len(newest) > 0
	}
	switch {
	case !allow12 && !allow13:
		return errors.New("versions and ciphers leave nothing that Warren speaks: it has TLS 1.2 with ECDHE, and TLS 1.3")
	case !allow12:
		t.MinVersion = tls.VersionTLS13
	case !allow13:
		t.MaxVersion = tls.VersionTLS12
	}
	return nil
}
