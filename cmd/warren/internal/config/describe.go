package config

import (
	"fmt"
	"strings"

	"github.com/warrenmq/warren/internal/settings"
)

// Check loads the certificates and looks for the definitions, as a start would.
func (c *Config) Check() error {
	for _, p := range c.Protocols() {
		if len(p.Secure) > 0 {
			if _, err := c.TLSConfig(*p.Listeners); err != nil {
				return fmt.Errorf("%s listener: %w", p.Name, err)
			}
		}
	}
	if c.DefinitionsPath != "" && !exists(c.DefinitionsPath) {
		return fmt.Errorf("definitions: %s does not exist", c.DefinitionsPath)
	}
	return nil
}

// Describe returns the settings in effect, one a line, without the secrets.
func (c *Config) Describe() string {
	var out strings.Builder
	line := func(label string, value any) {
		if value != "" {
			fmt.Fprintf(&out, "%-20s%v\n", label+":", value)
		}
	}
	list := func(label string, items []string) { line(label, strings.Join(items, ", ")) }
	threshold := func(label string, t settings.Threshold) {
		if t.Bytes > 0 {
			line(label, fmt.Sprint(t.Bytes, " bytes"))
		} else {
			line(label, fmt.Sprint(t.Relative, " of memory"))
		}
	}
	line("data", c.DataDir)
	for _, p := range c.Protocols() {
		list(p.Name, p.Plain)
		list(p.Name+" with TLS", p.Secure)
	}
	line("node", c.Cluster.Node)
	line("cluster", c.Cluster.Listen)
	for _, p := range c.Cluster.Peers {
		line("peer", p.Name+"="+p.Address)
	}
	if c.Cluster.Restored {
		line("restored", true)
	}
	line("first user", c.FirstBoot.User)
	line("first vhost", c.FirstBoot.Vhost)
	list("loopback users", c.Access.LoopbackUsers)
	if c.Access.PrivateGuest {
		line("guest/guest from", "loopback and private addresses")
	}
	list("mechanisms", c.Access.Mechanisms)
	line("definitions", c.DefinitionsPath)
	if c.StatedMemory > 0 {
		line("memory", fmt.Sprint(c.TotalMemory(), " bytes"))
	}
	threshold("memory watermark", c.MemoryWatermark)
	threshold("disk free limit", c.DiskFreeLimit)
	line("heartbeat", c.Protocol.Heartbeat)
	line("consumer timeout", c.Protocol.ConsumerTimeout)
	line("frame max", c.Protocol.FrameMax)
	line("channel max", c.Protocol.ChannelMax)
	line("max message size", c.Protocol.MaxMessageSize)
	line("default queue type", c.Protocol.DefaultQueueType)
	line("log level", c.Log.ConsoleLevel)
	line("log file", c.Log.File)
	return out.String()
}
