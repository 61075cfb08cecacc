package peer

import (
	"crypto/ed25519"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"math/big"
	"sync/atomic"
	"time"
)

// The salt and rounds are part of the peer protocol. The rounds slow down guessing
// of the secret as far as a start within 200 ms allows.
const (
	keySalt   = "warren peer key 1"
	keyRounds = 50_000
)

var errWrongSecret = errors.New("it does not have this node's cluster secret")

type derivedTLS struct {
	secret string
	config *tls.Config
}

var lastDerived atomic.Pointer[derivedTLS]

// sharedTLS is tlsFromSecret, which is slow on purpose, run only once for all the nodes of a
// cluster that one process starts.
func sharedTLS(secret string) (*tls.Config, error) {
	if last := lastDerived.Load(); last != nil && last.secret == secret {
		return last.config, nil
	}
	config, err := tlsFromSecret(secret)
	if err == nil {
		lastDerived.Store(&derivedTLS{secret, config})
	}
	return config, err
}

// tlsFromSecret derives the key pair that every node of the cluster holds. Each
// side accepts only that public key, and TLS proves possession of the private one.
func tlsFromSecret(secret string) (*tls.Config, error) {
	seed, err := pbkdf2.Key(sha256.New, secret, []byte(keySalt), keyRounds, ed25519.SeedSize)
	if err != nil {
		return nil, fmt.Errorf("derive the peer key: %w", err)
	}
	key := ed25519.NewKeyFromSeed(seed)
	public := key.Public().(ed25519.PublicKey)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1),
		NotBefore:    time.Unix(0, 0),
		NotAfter:     time.Date(9999, 1, 1, 0, 0, 0, 0, time.UTC),
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, public, key)
	if err != nil {
		return nil, fmt.Errorf("make the peer certificate: %w", err)
	}
	return &tls.Config{
		MinVersion:                  tls.VersionTLS13,
		Certificates:                []tls.Certificate{{Certificate: [][]byte{certificate}, PrivateKey: key}},
		ClientAuth:                  tls.RequireAnyClientCert,
		SessionTicketsDisabled:      true,
		DynamicRecordSizingDisabled: true,
		InsecureSkipVerify:          true, // There is no chain or host name: the key is pinned below.
		VerifyConnection: func(state tls.ConnectionState) error {
			if len(state.PeerCertificates) == 0 || !public.Equal(state.PeerCertificates[0].PublicKey) {
				return errWrongSecret
			}
			return nil
		},
	}, nil
}
