package settings_test

import (
	"crypto/x509"
	"crypto/x509/pkix"
	"testing"

	"github.com/warrenmq/warren/internal/settings"
)

func TestEveryCommonNameOfASubjectIsInItsUserName(t *testing.T) {
	var cert x509.Certificate
	commonName := []int{2, 5, 4, 3}
	cert.Subject.FillFromRDNSequence(&pkix.RDNSequence{{{Type: commonName, Value: "Users"}}, {{Type: commonName, Value: "ann"}}})
	for from, want := range map[settings.CertificateLogin]string{settings.CommonName: "Users,ann", settings.DistinguishedName: "CN=ann,CN=Users"} {
		if got := from.User(&cert); got != want {
			t.Errorf("%s gives %q, want %q", from, got, want)
		}
	}
}
