package admin

import (
	"context"
	"crypto/tls"
	"net"
	"strings"
	"time"
)

// Clients shows and closes what applications have open.
type Clients interface {
	// Connections fills in each one's Channels if query asks for them.
	Connections(ctx context.Context, query ClientQuery) []Connection
	// CloseConnections returns how many there were.
	CloseConnections(ctx context.Context, query ClientQuery, reason string) int
	// StreamClients heeds the query's Scope, Name and User.
	StreamClients(ctx context.Context, query ClientQuery) []StreamClient
}

// ClientQuery selects connections. Empty strings select everything.
type ClientQuery struct {
	Scope Scope
	Name  string
	User  string
	// Queue selects connections that consume from a queue of this name.
	Queue string
	// Channels asks for each connection's channels and their consumers.
	Channels bool
}

// Connection is a client's connection over either protocol.
type Connection struct {
	Name  string `json:"name"`
	Node  string `json:"node"`
	VHost string `json:"vhost"`
	User  string `json:"user"`
	State string `json:"state"`
	// Slowed says that the connection waits for the memory budget.
	Slowed   bool   `json:"slowed_by_memory"`
	Type     string `json:"type"`
	Protocol string `json:"protocol"`

	Host     string `json:"host"`
	Port     int    `json:"port"`
	PeerHost string `json:"peer_host"`
	PeerPort int    `json:"peer_port"`

	TLS                bool   `json:"ssl"`
	TLSVersion         string `json:"ssl_protocol"`
	TLSCipher          string `json:"ssl_cipher"`
	CertificateSubject string `json:"peer_cert_subject"`
	CertificateIssuer  string `json:"peer_cert_issuer"`
	CertificateValid   string `json:"peer_cert_validity"`

	Mechanism        string `json:"auth_mechanism"`
	ClientProperties Object `json:"client_properties"`
	ProvidedName     string `json:"user_provided_name,omitempty"`
	ConnectedAt      int64  `json:"connected_at"`
	Heartbeat        int    `json:"timeout"`
	FrameMax         int    `json:"frame_max"`
	ChannelMax       int    `json:"channel_max"`
	ChannelCount     int    `json:"channels"`

	Received        int64   `json:"recv_oct"`
	ReceivedDetails Details `json:"recv_oct_details"`
	Sent            int64   `json:"send_oct"`
	SentDetails     Details `json:"send_oct_details"`

	Channels []Channel `json:"-"`
}

// SetSocket fills in the addresses and, unless state is nil, what TLS agreed on.
func (c *Connection) SetSocket(local, peer net.Addr, state *tls.ConnectionState) {
	c.Host, c.Port = HostAndPort(local)
	c.PeerHost, c.PeerPort = HostAndPort(peer)
	if c.TLS = state != nil; !c.TLS {
		return
	}
	c.TLSVersion = strings.Replace(tls.VersionName(state.Version), "TLS ", "tlsv", 1)
	c.TLSCipher = tls.CipherSuiteName(state.CipherSuite)
	if len(state.PeerCertificates) > 0 {
		cert := state.PeerCertificates[0]
		c.CertificateSubject, c.CertificateIssuer = cert.Subject.String(), cert.Issuer.String()
		c.CertificateValid = cert.NotBefore.Format(time.RFC3339) + " - " + cert.NotAfter.Format(time.RFC3339)
	}
}

// Channel is a channel of an AMQP connection.
type Channel struct {
	Name       string            `json:"name"`
	Number     int               `json:"number"`
	Node       string            `json:"node"`
	VHost      string            `json:"vhost"`
	User       string            `json:"user"`
	State      string            `json:"state"`
	Connection ConnectionDetails `json:"connection_details"`

	Confirm         bool `json:"confirm"`
	Transactional   bool `json:"transactional"`
	Prefetch        int  `json:"prefetch_count"`
	GlobalPrefetch  int  `json:"global_prefetch_count"`
	ConsumerCount   int  `json:"consumer_count"`
	Unacked         int  `json:"messages_unacknowledged"`
	Unconfirmed     int  `json:"messages_unconfirmed"`
	Uncommitted     int  `json:"messages_uncommitted"`
	AcksUncommitted int  `json:"acks_uncommitted"`

	Flow      Flow       `json:"message_stats,omitempty"`
	Consumers []Consumer `json:"consumer_details"`
}

// ConnectionDetails names a channel's connection.
type ConnectionDetails struct {
	Name         string `json:"name"`
	ProvidedName string `json:"user_provided_name,omitempty"`
	PeerHost     string `json:"peer_host"`
	PeerPort     int    `json:"peer_port"`
}

// Consumer is a subscription to a queue.
type Consumer struct {
	Tag         string `json:"consumer_tag"`
	Queue       Ref    `json:"queue"`
	Arguments   Object `json:"arguments"`
	AckRequired bool   `json:"ack_required"`
	Exclusive   bool   `json:"exclusive"`
	Prefetch    int    `json:"prefetch_count"`
	Unacked     int    `json:"messages_unacknowledged"`
	Timeout     int64  `json:"consumer_timeout"`
	Active      bool   `json:"active"`
	// Status is "up", "single_active" or "waiting".
	Status  string         `json:"activity_status"`
	Channel ChannelDetails `json:"channel_details"`
	// ID tells the consumer from the others of its node and shard.
	ID uint64 `json:"id"`
}

// ChannelDetails names a consumer's channel.
type ChannelDetails struct {
	ConnectionDetails
	ConnectionName string `json:"connection_name"`
	Node           string `json:"node"`
	Number         int    `json:"number"`
	User           string `json:"user"`
}
