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

// ID implements Method.
func (*ConnectionStart) ID() MethodID { return ConnectionStartID }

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

// ID implements Method.
func (*ConnectionStartOK) ID() MethodID { return ConnectionStartOKID }

func (m *ConnectionStartOK) walk(c *codec.Coder) {
	codeTable(c, &m.Properties)
	codeShortString(c, &m.Mechanism)
	codeLongString(c, &m.Response)
	codeShortString(c, &m.Locale)
}

// ConnectionSecure asks for more credentials.
type ConnectionSecure struct{ Challenge string }

// ID implements Method.
func (*ConnectionSecure) ID() MethodID { return ConnectionSecureID }

func (m *ConnectionSecure) walk(c *codec.Coder) { codeLongString(c, &m.Challenge) }

// ConnectionSecureOK answers a ConnectionSecure.
type ConnectionSecureOK struct{ Response string }

// ID implements Method.
func (*ConnectionSecureOK) ID() MethodID { return ConnectionSecureOKID }

func (m *ConnectionSecureOK) walk(c *codec.Coder) { codeLongString(c, &m.Response) }

// ConnectionTune offers the connection's limits.
type ConnectionTune struct {
	ChannelMax uint16
	FrameMax   uint32
	Heartbeat  uint16
}

// ID implements Method.
func (*ConnectionTune) ID() MethodID { return ConnectionTuneID }

func (m *ConnectionTune) walk(c *codec.Coder) {
	codeShort(c, &m.ChannelMax)
	codeLong(c, &m.FrameMax)
	codeShort(c, &m.Heartbeat)
}

// ConnectionTuneOK settles the connection's limits.
type ConnectionTuneOK struct {
	ChannelMax uint16
	FrameMax   uint32
	Heartbeat  uint16
}

// ID implements Method.
func (*ConnectionTuneOK) ID() MethodID { return ConnectionTuneOKID }

func (m *ConnectionTuneOK) walk(c *codec.Coder) {
	codeShort(c, &m.ChannelMax)
	codeLong(c, &m.FrameMax)
	codeShort(c, &m.Heartbeat)
}

// ConnectionOpen chooses a virtual host.
type ConnectionOpen struct{ VHost string }

// ID implements Method.
func (*ConnectionOpen) ID() MethodID { return ConnectionOpenID }

func (m *ConnectionOpen) walk(c *codec.Coder) {
	codeName(c, &m.VHost)
	codeReservedShortString(c)
	codeReservedBit(c)
}

// ConnectionOpenOK answers a ConnectionOpen.
type ConnectionOpenOK struct{}

// ID implements Method.
func (*ConnectionOpenOK) ID() MethodID { return ConnectionOpenOKID }

func (*ConnectionOpenOK) walk(c *codec.Coder) { codeReservedShortString(c) }

// ConnectionClose ends a connection, from either side.
type ConnectionClose struct {
	Code  ReplyCode
	Text  string
	Cause MethodID
}

// ID implements Method.
func (*ConnectionClose) ID() MethodID { return ConnectionCloseID }

func (m *ConnectionClose) walk(c *codec.Coder) {
	codeShort(c, &m.Code)
	codeShortString(c, &m.Text)
	codeLong(c, &m.Cause)
}

// ConnectionCloseOK answers a ConnectionClose.
type ConnectionCloseOK struct{}

// ID implements Method.
func (*ConnectionCloseOK) ID() MethodID { return ConnectionCloseOKID }

func (*ConnectionCloseOK) walk(*codec.Coder) {}

// ConnectionBlocked tells a publisher that it is no longer read.
type ConnectionBlocked struct{ Reason string }

// ID implements Method.
func (*ConnectionBlocked) ID() MethodID { return ConnectionBlockedID }

func (m *ConnectionBlocked) walk(c *codec.Coder) { codeShortString(c, &m.Reason) }

// ConnectionUnblocked takes back a ConnectionBlocked.
type ConnectionUnblocked struct{}

// ID implements Method.
func (*ConnectionUnblocked) ID() MethodID { return ConnectionUnblockedID }

func (*ConnectionUnblocked) walk(*codec.Coder) {}

// ConnectionUpdateSecret replaces credentials that expire.
type ConnectionUpdateSecret struct {
	Secret string
	Reason string
}

// ID implements Method.
func (*ConnectionUpdateSecret) ID() MethodID { return ConnectionUpdateSecretID }

func (m *ConnectionUpdateSecret) walk(c *codec.Coder) {
	codeLongString(c, &m.Secret)
	codeShortString(c, &m.Reason)
}

// ConnectionUpdateSecretOK answers a ConnectionUpdateSecret.
type ConnectionUpdateSecretOK struct{}

// ID implements Method.
func (*ConnectionUpdateSecretOK) ID() MethodID { return ConnectionUpdateSecretOKID }

func (*ConnectionUpdateSecretOK) walk(*codec.Coder) {}
