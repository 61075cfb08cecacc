// Package amqpurl is the --url flag of the commands that speak AMQP.
package amqpurl

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"

	amqp "github.com/rabbitmq/amqp091-go"
	"github.com/spf13/cobra"
)

const local = "amqp://guest:guest@127.0.0.1:5672/"

// Flag is the URL as it was given, or "" for the default.
type Flag string

// AddTo gives a command the flag.
func (f *Flag) AddTo(cmd *cobra.Command) {
	cmd.Flags().StringVar((*string)(f), "url", "", "the broker, as `amqp://USER:PASSWORD@HOST:PORT/VHOST` (default $WARREN_AMQP_URL, or "+local+")")
}

// Target is what a URL says.
type Target struct {
	amqp.URI
	Address string
	// TLS is nil for amqp://.
	TLS *tls.Config
	// External is set by ?auth_mechanism=external.
	External bool
}

func (f Flag) text() string { return cmp.Or(string(f), os.Getenv("WARREN_AMQP_URL"), local) }

// Parse also loads the files that cacertfile, certfile and keyfile name in the query.
func (f Flag) Parse() (Target, error) {
	uri, err := amqp.ParseURI(f.text())
	if err != nil { // The parser's own error would repeat the password.
		return Target{}, errors.New("--url must look like amqp://USER:PASSWORD@HOST:PORT/VHOST, with special characters percent-encoded")
	}
	t := Target{URI: uri, Address: net.JoinHostPort(uri.Host, strconv.Itoa(uri.Port))}
	t.External = slices.Contains(uri.AuthMechanism, "external") || slices.Contains(uri.AuthMechanism, "EXTERNAL")
	if uri.Scheme != "amqps" {
		return t, nil
	}
	t.TLS = &tls.Config{ServerName: cmp.Or(uri.ServerName, uri.Host), MinVersion: tls.VersionTLS12}
	if uri.CACertFile != "" {
		authorities, err := os.ReadFile(uri.CACertFile)
		if err != nil {
			return t, err
		}
		if t.TLS.RootCAs = x509.NewCertPool(); !t.TLS.RootCAs.AppendCertsFromPEM(authorities) {
			return t, fmt.Errorf("%s holds no PEM certificate", uri.CACertFile)
		}
	}
	if uri.CertFile != "" {
		pair, err := tls.LoadX509KeyPair(uri.CertFile, cmp.Or(uri.KeyFile, uri.CertFile))
		if err != nil {
			return t, err
		}
		t.TLS.Certificates = []tls.Certificate{pair}
	}
	return t, nil
}

// Dial connects with amqp091-go, under a name that operators see.
func (f Flag) Dial(name string) (*amqp.Connection, error) {
	t, err := f.Parse()
	if err != nil {
		return nil, err
	}
	properties := amqp.NewConnectionProperties()
	properties.SetClientConnectionName(name)
	conn, err := amqp.DialConfig(f.text(), amqp.Config{TLSClientConfig: t.TLS, Properties: properties})
	if err != nil {
		return nil, fmt.Errorf("connecting to %s: %w", t.Address, err)
	}
	return conn, nil
}
