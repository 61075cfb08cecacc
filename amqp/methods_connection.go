package amqp

import "github.com/warrenmq/warren/internal/codec"

// ConnectionStart opens the handshake.
type ConnectionStart struct {
	VersionMajor uint8
	VersionMinor uint8
	Properties   Table
	Mechanisms   string
	Locales      string
}

func (m *ConnectionStart) walk(c *codec.Coder) {
	codeOctet(c, &m.VersionMajor)
	codeOctet(c, &m.VersionMinor)
	codeTable(c, &m.Properties)
	codeLongString(c, &m.Mechanisms)
	codeLongString(c, &m.Locales)
}

// ConnectionStartOK carries the client's properties and credentials.
type ConnectionStartOK struct {
	Properties Table
	Mechanism  string
	Response   string
	Locale     string
}

func (m *ConnectionStartOK) walk(c *codec.Coder) {
	codeTable(c, &m.Properties)
	codeShortString(c, &m.Mechanism)
	codeLongString(c, &m.Response)
	codeShortString(c, &m.Locale)
}

// ConnectionSecure asks for more credentials.
type ConnectionSecure struct{ Challenge string }

func (m *ConnectionSecure) walk(c *codec.Coder) { codeLongString(c, &m.Challenge) }

// ConnectionSecureOK answers a ConnectionSecure.
type ConnectionSecureOK struct{ Response string }

func (m *ConnectionSecureOK) walk(c *codec.Coder) { codeLongString(c, &m.Response) }

// ConnectionTune offers the connection's limits.
type ConnectionTune struct {
	ChannelMax uint16
	FrameMax   uint32
	Heartbeat  uint16
}

func (m *ConnectionTune) walk(c *codec.Coder) {
	codeShort(c, &m.ChannelMax)
	codeLong(c, &m.FrameMax)
	codeShort(c, &m.Heartbeat)
}

// ConnectionTuneOK settles the connection's limits.
type ConnectionTuneOK ConnectionTune

func (m *ConnectionTuneOK) walk(c *codec.Coder) { (*ConnectionTune)(m).walk(c) }

// ConnectionOpen chooses a virtual host.
type ConnectionOpen struct{ VHost string }

func (m *ConnectionOpen) walk(c *codec.Coder) {
	codeName(c, &m.VHost)
	codeReservedShortString(c)
	codeReservedBit(c)
}

// ConnectionOpenOK answers a ConnectionOpen.
type ConnectionOpenOK struct{}

func (*ConnectionOpenOK) walk(c *codec.Coder) { codeReservedShortString(c) }

// ConnectionClose ends a connection, from either side.
type ConnectionClose struct {
	Code  ReplyCode
	Text  string
	Cause MethodID
}

func (m *ConnectionClose) walk(c *codec.Coder) {
	codeShort(c, &m.Code)
	codeShortString(c, &m.Text)
	codeLong(c, &m.Cause)
}

// ConnectionCloseOK answers a ConnectionClose.
type ConnectionCloseOK struct{ noArguments }

// ConnectionBlocked tells a publisher that it is no longer read.
type ConnectionBlocked struct{ Reason string }

func (m *ConnectionBlocked) walk(c *codec.Coder) { codeShortString(c, &m.Reason) }

// ConnectionUnblocked takes back a ConnectionBlocked.
type ConnectionUnblocked struct{ noArguments }

// ConnectionUpdateSecret replaces credentials that expire.
type ConnectionUpdateSecret struct {
	Secret string
	Reason string
}

func (m *ConnectionUpdateSecret) walk(c *codec.Coder) {
	codeLongString(c, &m.Secret)
	codeShortString(c, &m.Reason)
}

// ConnectionUpdateSecretOK answers a ConnectionUpdateSecret.
type ConnectionUpdateSecretOK struct{ noArguments }
