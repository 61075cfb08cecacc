package mgmt_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/test/brokertest"
)

// writeCertificate writes a self-signed certificate and its key, and returns a
// client that trusts only that one.
func writeCertificate(t *testing.T, files settings.TLS, expires time.Time) *http.Client {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	brokertest.Must(t, err)
	template := &x509.Certificate{NotAfter: expires, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	certificate := must(x509.CreateCertificate(rand.Reader, template, template, public, private))(t)
	key := must(x509.MarshalPKCS8PrivateKey(private))(t)
	brokertest.Must(t, os.WriteFile(files.CertFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), 0o600))
	brokertest.Must(t, os.WriteFile(files.KeyFile, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600))
	roots := x509.NewCertPool()
	roots.AddCert(must(x509.ParseCertificate(certificate))(t))
	config := &tls.Config{RootCAs: roots, Time: func() time.Time { return expires.Add(-time.Hour) }}
	return &http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
}

func TestARenewedCertificateIsServedWithoutARestart(t *testing.T) {
	files := settings.TLS{CertFile: filepath.Join(t.TempDir(), "cert.pem"), KeyFile: filepath.Join(t.TempDir(), "key.pem")}
	n := brokertest.Start(t, brokertest.With(func(s *settings.Settings) {
		s.HTTP = settings.Listeners{Secure: []string{"127.0.0.1:0"}, TLS: &files}
	}))
	trustsOld := writeCertificate(t, files, n.Clock.Now().AddDate(0, 0, 10))
	a := serve(t, n)
	for _, l := range n.Broker.Admin().Health().Listeners {
		if l.Protocol == "https" {
			a.base, a.client = fmt.Sprintf("https://127.0.0.1:%d", l.Port), trustsOld
		}
	}
	a.get("health/checks/certificate-expiration/1/weeks")
	a.want(503, "GET health/checks/certificate-expiration/2/weeks").says("2030-01-11")
	cookie := a.want(200, "POST session", `{"username":"guest","password":"guest"}`).header.Get("Set-Cookie")
	equal(t, strings.Contains(cookie, "; Secure"), true)

	// A renewal that is half done turns nobody away.
	brokertest.Must(t, os.WriteFile(files.KeyFile, nil, 0o600))
	a.Clock.Advance(time.Second)
	a.get("whoami")

	a.client = writeCertificate(t, files, n.Clock.Now().AddDate(1, 0, 0))
	a.Clock.Advance(time.Second)
	a.get("health/checks/certificate-expiration/2/weeks")
}
