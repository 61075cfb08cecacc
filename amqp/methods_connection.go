package amqp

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

func (m *ConnectionStart) walk(c *coder) {
	c.octet(&m.VersionMajor)
	c.octet(&m.VersionMinor)
	c.table(&m.Properties)
	c.longString(&m.Mechanisms)
	c.longString(&m.Locales)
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

func (m *ConnectionStartOK) walk(c *coder) {
	c.table(&m.Properties)
	c.shortString(&m.Mechanism)
	c.longString(&m.Response)
	c.shortString(&m.Locale)
}

// ConnectionSecure asks for more credentials.
type ConnectionSecure struct{ Challenge string }

// ID implements Method.
func (*ConnectionSecure) ID() MethodID { return ConnectionSecureID }

func (m *ConnectionSecure) walk(c *coder) { c.longString(&m.Challenge) }

// ConnectionSecureOK answers a ConnectionSecure.
type ConnectionSecureOK struct{ Response string }

// ID implements Method.
func (*ConnectionSecureOK) ID() MethodID { return ConnectionSecureOKID }

func (m *ConnectionSecureOK) walk(c *coder) { c.longString(&m.Response) }

// ConnectionTune offers the connection's limits.
type ConnectionTune struct {
	ChannelMax uint16
	FrameMax   uint32
	Heartbeat  uint16
}

// ID implements Method.
func (*ConnectionTune) ID() MethodID { return ConnectionTuneID }

func (m *ConnectionTune) walk(c *coder) {
	c.short(&m.ChannelMax)
	c.long(&m.FrameMax)
	c.short(&m.Heartbeat)
}

// ConnectionTuneOK settles the connection's limits.
type ConnectionTuneOK struct {
	ChannelMax uint16
	FrameMax   uint32
	Heartbeat  uint16
}

// ID implements Method.
func (*ConnectionTuneOK) ID() MethodID { return ConnectionTuneOKID }

func (m *ConnectionTuneOK) walk(c *coder) {
	c.short(&m.ChannelMax)
	c.long(&m.FrameMax)
	c.short(&m.Heartbeat)
}

// ConnectionOpen chooses a virtual host.
type ConnectionOpen struct{ VHost string }

// ID implements Method.
func (*ConnectionOpen) ID() MethodID { return ConnectionOpenID }

func (m *ConnectionOpen) walk(c *coder) {
	c.name(&m.VHost)
	c.reservedShortString()
	c.reservedBit()
}

// ConnectionOpenOK answers a ConnectionOpen.
type ConnectionOpenOK struct{}

// ID implements Method.
func (*ConnectionOpenOK) ID() MethodID { return ConnectionOpenOKID }

func (*ConnectionOpenOK) walk(c *coder) { c.reservedShortString() }

// ConnectionClose ends a connection, from either side.
type ConnectionClose struct {
	Code  ReplyCode
	Text  string
	Cause MethodID
}

// ID implements Method.
func (*ConnectionClose) ID() MethodID { return ConnectionCloseID }

func (m *ConnectionClose) walk(c *coder) {
	c.code(&m.Code)
	c.shortString(&m.Text)
	c.cause(&m.Cause)
}

// ConnectionCloseOK answers a ConnectionClose.
type ConnectionCloseOK struct{}

// ID implements Method.
func (*ConnectionCloseOK) ID() MethodID { return ConnectionCloseOKID }

func (*ConnectionCloseOK) walk(*coder) {}

// ConnectionBlocked tells a publisher that it is no longer read.
type ConnectionBlocked struct{ Reason string }

// ID implements Method.
func (*ConnectionBlocked) ID() MethodID { return ConnectionBlockedID }

func (m *ConnectionBlocked) walk(c *coder) { c.shortString(&m.Reason) }

// ConnectionUnblocked takes back a ConnectionBlocked.
type ConnectionUnblocked struct{}

// ID implements Method.
func (*ConnectionUnblocked) ID() MethodID { return ConnectionUnblockedID }

func (*ConnectionUnblocked) walk(*coder) {}

// ConnectionUpdateSecret replaces credentials that expire.
type ConnectionUpdateSecret struct {
	Secret string
	Reason string
}

// ID implements Method.
func (*ConnectionUpdateSecret) ID() MethodID { return ConnectionUpdateSecretID }

func (m *ConnectionUpdateSecret) walk(c *coder) {
	c.longString(&m.Secret)
	c.shortString(&m.Reason)
}

// ConnectionUpdateSecretOK answers a ConnectionUpdateSecret.
type ConnectionUpdateSecretOK struct{}

// ID implements Method.
func (*ConnectionUpdateSecretOK) ID() MethodID { return ConnectionUpdateSecretOKID }

func (*ConnectionUpdateSecretOK) walk(*coder) {}
