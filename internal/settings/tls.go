package settings

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/warrenmq/warren/internal/clock"
)

// TLS names the PEM files of a listener and says what clients must show.
type TLS struct {
	CertFile string
	KeyFile  string
	// CAFile holds the authorities that client certificates are checked against.
	CAFile string
	// VerifyPeer asks clients for a certificate and checks one that is given.
	VerifyPeer bool
	// RequirePeerCert, together with VerifyPeer, refuses clients that have none.
	RequirePeerCert bool
	// MinVersion and MaxVersion are crypto/tls constants. Zero allows 1.2 and up.
	MinVersion, MaxVersion uint16
	// CipherSuites, if set, are the only ones of TLS 1.2.
	CipherSuites []uint16
	// MaxIntermediates, if set, bounds the authorities between a client and CAFile.
	MaxIntermediates *int
}

// certificateRecheck is how long handshakes go without looking at the files.
const certificateRecheck = time.Second

// tlsFor returns the TLS settings that apply to a protocol.
func (s *Settings) tlsFor(l Listeners) TLS { return *cmp.Or(l.TLS, &s.TLS) }

// TLSConfig returns the server configuration for a protocol's Secure addresses.
// New connections use a replaced certificate, key or CA file within a second.
func (s *Settings) TLSConfig(l Listeners) (*tls.Config, error) {
	files := &certificateFiles{TLS: s.tlsFor(l), clock: s.Clock, log: s.Logger, checked: s.Clock.Now()}
	if _, err := files.load(); err != nil {
		return nil, err
	}
	return &tls.Config{MinVersion: tls.VersionTLS12, GetConfigForClient: files.current}, nil
}

// CertificateExpiry returns when a protocol's certificate, as it is on disk
// now, runs out.
func (s *Settings) CertificateExpiry(l Listeners) (time.Time, error) {
	t := s.tlsFor(l)
	pair, err := tls.LoadX509KeyPair(t.CertFile, t.KeyFile)
	if err != nil {
		return time.Time{}, fmt.Errorf("TLS certificate %s: %w", t.CertFile, err)
	}
	return pair.Leaf.NotAfter, nil
}

// certificateFiles keeps the last configuration that could be loaded.
type certificateFiles struct {
	TLS
	clock clock.Clock
	log   *slog.Logger

	mu        sync.Mutex
	checked   time.Time
	content   [][]byte
	config    *tls.Config
	complaint string
}

func (c *certificateFiles) current(*tls.ClientHelloInfo) (*tls.Config, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if now := c.clock.Now(); now.Sub(c.checked).Abs() >= certificateRecheck {
		c.checked = now
		// A renewal writes the certificate and the key one after the other,
		// so a failure here is usually brief and must not turn clients away.
		changed, err := c.load()
		if err != nil && err.Error() != c.complaint {
			c.complaint = err.Error()
			c.log.Warn("Keeping the previous TLS certificate", "error", err)
		}
		if changed {
			c.complaint = ""
			c.log.Info("Reloaded the TLS certificate", "file", c.CertFile)
		}
	}
	return c.config, nil
}

func (c *certificateFiles) load() (changed bool, err error) {
	if c.CertFile == "" || c.KeyFile == "" {
		return false, errors.New("a TLS listener needs ssl_options.certfile and ssl_options.keyfile")
	}
	paths := []string{c.CertFile, c.KeyFile}
	if c.VerifyPeer {
		if c.CAFile == "" {
			return false, errors.New("verifying client certificates needs ssl_options.cacertfile")
		}
		paths = append(paths, c.CAFile)
	}
	content := make([][]byte, len(paths))
	for i, path := range paths {
		if content[i], err = os.ReadFile(path); err != nil {
			return false, fmt.Errorf("TLS: %w", err)
		}
	}
	if slices.EqualFunc(content, c.content, bytes.Equal) {
		return false, nil
	}
	pair, err := tls.X509KeyPair(content[0], content[1])
	if err != nil {
		return false, fmt.Errorf("TLS certificate %s with key %s: %w", c.CertFile, c.KeyFile, err)
	}
	config := &tls.Config{
		Certificates: []tls.Certificate{pair},
		MinVersion:   max(c.MinVersion, tls.VersionTLS12),
		MaxVersion:   c.MaxVersion,
		CipherSuites: c.CipherSuites,
	}
	if c.VerifyPeer {
		config.ClientCAs = x509.NewCertPool()
		if !config.ClientCAs.AppendCertsFromPEM(content[2]) {
			return false, fmt.Errorf("TLS: %s holds no PEM certificate", c.CAFile)
		}
		config.ClientAuth, config.VerifyConnection = tls.VerifyClientCertIfGiven, c.checkDepth
		if c.RequirePeerCert {
			config.ClientAuth = tls.RequireAndVerifyClientCert
		}
	}
	c.content, c.config = content, config
	return true, nil
}

func (t TLS) checkDepth(state tls.ConnectionState) error {
	short := func(chain []*x509.Certificate) bool { return len(chain)-2 <= *t.MaxIntermediates }
	if t.MaxIntermediates == nil || len(state.VerifiedChains) == 0 || slices.ContainsFunc(state.VerifiedChains, short) {
		return nil
	}
	return fmt.Errorf("the client's certificate has more than %d intermediate authorities", *t.MaxIntermediates)
}

// CertificateLogin is the part of a client certificate that names its user.
type CertificateLogin string

// The values are those of RabbitMQ's ssl_cert_login_from.
const (
	DistinguishedName      CertificateLogin = "distinguished_name"
	CommonName             CertificateLogin = "common_name"
	SubjectAlternativeName CertificateLogin = "subject_alternative_name"
)

// User returns the user name in a verified certificate, or "" if it has none.
func (from CertificateLogin) User(cert *x509.Certificate) string {
	// Go keeps only the last of several common names, which would let two subjects
	// log in as one user. RabbitMQ joins them with commas.
	var commonNames []string
	for _, name := range cert.Subject.Names {
		if name.Type.Equal(asn1.ObjectIdentifier{2, 5, 4, 3}) {
			commonNames = append(commonNames, fmt.Sprint(name.Value))
		}
	}
	switch {
	case from == CommonName:
		return strings.Join(commonNames, ",")
	case from == SubjectAlternativeName && len(cert.DNSNames) > 0:
		return cert.DNSNames[0]
	case from == SubjectAlternativeName:
		return ""
	case len(commonNames) > 1:
		return pkix.Name{ExtraNames: cert.Subject.Names}.String()
	}
	return cert.Subject.String()
}
