// Package version says which Warren this is, and which RabbitMQ it answers as.
package version

import "runtime/debug"

const (
	// Warren is the version of this release.
	Warren = "0.1.0"
	// RabbitMQ is the version given to clients and tools, which switch
	// features on by it.
	RabbitMQ = "4.3.0"
)

// Revision returns the commit that the binary was built from, or "".
func Revision() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				return setting.Value[:min(12, len(setting.Value))]
			}
		}
	}
	return ""
}
