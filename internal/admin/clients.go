package admin

import "context"

// Clients shows and closes what applications have open.
type Clients interface {
	// Connections fills in each one's Channels if query asks for them.
	Connections(ctx context.Context, query ClientQuery) []Connection
	// CloseConnections returns how many there were.
	CloseConnections(ctx context.Context, query ClientQuery, reason string) int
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
	Name     string `json:"name"`
	Node     string `json:"node"`
	VHost    string `json:"vhost"`
	User     string `json:"user"`
	State    string `json:"state"`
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
	Traffic

	// Channels is never shown as part of a connection.
	Channels []Channel `json:"channel_list,omitempty"`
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

	Confirm        bool `json:"confirm"`
	Transactional  bool `json:"transactional"`
	Prefetch       int  `json:"prefetch_count"`
	GlobalPrefetch int  `json:"global_prefetch_count"`
	ConsumerCount  int  `json:"consumer_count"`
	Unacked        int  `json:"messages_unacknowledged"`
	Unconfirmed    int  `json:"messages_unconfirmed"`

	Flow      Flow       `json:"message_stats,omitempty"`
	Consumers []Consumer `json:"consumer_details"`
}

// ConnectionDetails names a channel's connection.
type ConnectionDetails struct {
	Name     string `json:"name"`
	PeerHost string `json:"peer_host"`
	PeerPort int    `json:"peer_port"`
}

// Consumer is a subscription to a queue.
type Consumer struct {
	Tag         string `json:"consumer_tag"`
	Queue       Ref    `json:"queue"`
	Arguments   Object `json:"arguments"`
	AckRequired bool   `json:"ack_required"`
	Exclusive   bool   `json:"exclusive"`
	Prefetch    int    `json:"prefetch_count"`
	Timeout     int64  `json:"consumer_timeout"`
	Active      bool   `json:"active"`
	// Status is "up", "single_active" or "waiting".
	Status  string         `json:"activity_status"`
	Channel ChannelDetails `json:"channel_details"`
}

// ChannelDetails names a consumer's channel.
type ChannelDetails struct {
	ConnectionDetails
	ConnectionName string `json:"connection_name"`
	Node           string `json:"node"`
	Number         int    `json:"number"`
	User           string `json:"user"`
}
