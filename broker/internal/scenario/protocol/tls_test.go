package protocol_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/test/brokertest"
)

// selfSigned returns a certificate for the user guest and for 127.0.0.1, and a file with it and its key.
func selfSigned(t *testing.T) (tls.Certificate, string) {
	t.Helper()
	public, private, err := ed25519.GenerateKey(rand.Reader)
	brokertest.Must(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: "guest"}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotAfter: time.Now().AddDate(100, 0, 0), IsCA: true, BasicConstraintsValid: true,
	}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	brokertest.Must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	brokertest.Must(t, err)
	both := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	file := filepath.Join(t.TempDir(), "both.pem")
	brokertest.Must(t, os.WriteFile(file, both, 0o600))
	pair, err := tls.X509KeyPair(both, both)
	brokertest.Must(t, err)
	return pair, file
}

func TestTLSAndLoginByCertificate(t *testing.T) {
	pair, file := selfSigned(t)
	b := start(t, func(s *settings.Settings) {
		s.AMQP.Secure = []string{"127.0.0.1:0"}
		s.TLS = settings.TLS{CertFile: file, KeyFile: file, CAFile: file, VerifyPeer: true}
		s.Access.Mechanisms, s.Access.CertificateLogin = []string{"PLAIN", "EXTERNAL"}, settings.CommonName
	})
	url := "amqps://guest:guest@" + regexp.MustCompile(`\(SSL\) listener on ([\d.:]+)`).FindStringSubmatch(b.Log())[1] + "/"
	trusted := x509.NewCertPool()
	trusted.AddCert(pair.Leaf)
	equal(t, "the offer without TLS", dial(t, b).logIn(usualHello()).Mechanisms, "PLAIN")

	_, err := amqp091.DialTLS_ExternalAuth(url, &tls.Config{RootCAs: trusted})
	equal(t, "the login without a certificate", err, error(amqp091.ErrCredentials))
	byPassword, err := amqp091.DialTLS(url, &tls.Config{RootCAs: trusted})
	brokertest.Must(t, err)
	brokertest.Must(t, byPassword.Close())

	b.Declare("q")
	conn, err := amqp091.DialTLS_ExternalAuth(url, &tls.Config{RootCAs: trusted, Certificates: []tls.Certificate{pair}})
	brokertest.Must(t, err)
	ch, err := conn.Channel()
	brokertest.Must(t, err)
	body := strings.Repeat("secret", 100_000)
	brokertest.Must(t, ch.Publish("", "q", false, false, amqp091.Publishing{UserId: "guest", Body: []byte(body)}))
	deliveries, err := ch.Consume("q", "", true, false, false, false, nil)
	brokertest.Must(t, err)
	equal(t, "the body came back", string(brokertest.Receive(t, deliveries).Body) == body, true)
	brokertest.Must(t, conn.Close())
}
