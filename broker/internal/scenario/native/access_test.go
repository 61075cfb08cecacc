package native_test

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
	"testing"
	"time"

	"github.com/rabbitmq/amqp091-go"
	"github.com/rabbitmq/rabbitmq-stream-go-client/pkg/stream"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/test/brokertest"
)

// permit makes a user whose password is its name.
func permit(t *testing.T, b *brokertest.Node, user, configure, write, read string) {
	t.Helper()
	api := b.Broker.Admin()
	_, err := api.PutUser(t.Context(), admin.UserChange{Name: user, PasswordHash: api.HashPassword(user), Tags: []string{"management"}})
	must(t, err)
	_, err = api.SetPermission(t.Context(), admin.Permission{User: user, VHost: "/", Configure: configure, Write: write, Read: read})
	must(t, err)
}

func TestARefusedLoginOrVHostIsAnsweredAndHungUpOn(t *testing.T) {
	t.Parallel()
	b := start(t)
	for code, login := range map[uint16][2]string{
		loginRefused: {"PLAIN", "\x00guest\x00wrong"}, saslError: {"PLAIN", "guest"}, noMechanism: {"EXTERNAL", ""},
	} {
		r := dial(t, b)
		same(t, "code", r.authenticate(login[0], login[1]), code)
		r.wantHangUp()
	}
	r := dial(t, b).tuned("guest", 0, 0)
	same(t, "properties", r.expect(vhostRefused, open, "none"), []byte{})
	r.wantHangUp()

	must(t, b.Broker.Admin().SetVHostLimit(t.Context(), "/", "max-connections", 1))
	r = opened(t, b)
	dial(t, b).tuned("guest", 0, 0).expect(vhostRefused, open, "/")

	permit(t, b, "app", "", "", "")
	same(t, "renewal", r.authenticate("PLAIN", "\x00guest\x00guest"), ok)
	same(t, "renewal as another", r.authenticate("PLAIN", "\x00app\x00app"), uint16(0x15))
	r.wantHangUp()
}

func TestConnectionMaxCountsTheClientsOfBothProtocolsTogether(t *testing.T) {
	t.Parallel()
	b := start(t, func(s *settings.Settings) { s.Protocol.MaxConnections = 2 })
	overAMQP := b.Dial()
	opened(t, b)

	dial(t, b).tuned("guest", 0, 0).expect(vhostRefused, open, "/")
	if _, err := amqp091.Dial(b.URL()); err == nil {
		t.Fatal("a third client was admitted over AMQP")
	}

	must(t, overAMQP.Close())
	opened(t, b)
}

func TestPermissionsApplyToEachCommandAndToOpenConnections(t *testing.T) {
	t.Parallel()
	b := start(t)
	owner := opened(t, b, "mine", "theirs")
	owner.expect(ok, createSuperStream, "mine-super", []string{"their-part"}, []string{"0"}, pairs{})
	permit(t, b, "app", "^mine", "^mine", "^mine")
	r := dial(t, b).tuned("app", 0, 0)
	r.expect(ok, open, "/")
	r.expect(accessRefused, create, "other", pairs{})
	r.expect(accessRefused, deleteStream, "theirs")
	r.expect(accessRefused, declarePublisher, uint8(0), "", "theirs")
	r.expect(accessRefused, subscribe, uint8(0), "theirs", first, uint16(1))
	r.expect(accessRefused, streamStats, "theirs")
	r.expect(accessRefused, querySequence, "ref", "theirs")
	r.send(storeOffset, "app", "theirs", uint64(1))
	r.expect(accessRefused, queryOffset, "app", "theirs")
	owner.expect(noOffset, queryOffset, "app", "theirs")
	r.expect(accessRefused, createSuperStream, "mine-new", []string{"other"}, []string{"0"}, pairs{})
	r.expect(accessRefused, deleteSuperStream, "mine-super")

	r.expect(ok, declarePublisher, uint8(0), "", "mine")
	r.publish(0, 1, "allowed")
	permit(t, b, "app", "", "", "")
	r.write(publishFrame(0, 2, "refused"))
	r.want(publishError, uint8(0), 1, uint64(2), accessRefused)
	must(t, b.Broker.Admin().DeleteUsers(t.Context(), "app"))
	same(t, "reason", r.wantClose(ok), "user 'app' is deleted")
}

// selfSigned returns a file with a key and its certificate, which serves both ends.
func selfSigned(t *testing.T, commonName string) (file string, config *tls.Config) {
	t.Helper()
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: commonName}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotAfter: time.Now().AddDate(100, 0, 0), IsCA: true, BasicConstraintsValid: true,
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	file = filepath.Join(t.TempDir(), "both.pem")
	must(t, os.WriteFile(file, text, 0o600))
	config = &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "127.0.0.1", Certificates: []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: private}}}
	config.RootCAs.AppendCertsFromPEM(text)
	return file, config
}

func TestATLSClientLogsInByCertificateAndIsSentToTheTLSPort(t *testing.T) {
	t.Parallel()
	file, config := selfSigned(t, "app")
	b := start(t, func(s *settings.Settings) {
		s.Stream.Secure = []string{"127.0.0.1:0"}
		s.TLS = settings.TLS{CertFile: file, KeyFile: file, CAFile: file, VerifyPeer: true}
		s.Access.Mechanisms = []string{"EXTERNAL"}
	})
	permit(t, b, "CN=app", ".*", ".*", ".*")
	c := connectWith(t, optionsFor("rabbitmq-stream+tls://"+addressOf(t, b, "stream/ssl")+"/%2f").
		SetTLSConfig(config).SetSaslConfiguration(stream.SaslConfigurationExternal), "events")
	bodies := brokertest.Numbered("m", 1000)
	c.producer("events", nil).publish(bodies...)
	c.read("events", from().First()).want(t, 0, bodies...)
}
