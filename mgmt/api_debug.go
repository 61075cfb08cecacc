package mgmt

import (
	"net/http"
	"runtime/pprof"
	"runtime/trace"
	"strconv"
	"time"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/internal/clock"
)

const (
	defaultProfileTime = 30 * time.Second
	maxProfileTime     = 5 * time.Minute
)

// net/http/pprof is not used: importing it registers its pages on the default
// mux of any program that links this package.
func debugRoutes() []route {
	return []route{
		get("debug/pprof/{profile}", administrator, profile, "Take a Go profile: profile (CPU), trace, heap, allocs, goroutine or threadcreate").
			takes("seconds", "debug").within(maxProfileTime + time.Minute).asLight(),
	}
}

func profile(c *call) (any, error) {
	name := c.param("profile")
	if snapshot := pprof.Lookup(name); snapshot != nil {
		debug, _ := strconv.Atoi(c.query("debug"))
		return responder(func(w http.ResponseWriter) { _ = snapshot.WriteTo(w, debug) }), nil
	}
	start, stop := pprof.StartCPUProfile, pprof.StopCPUProfile
	if name == "trace" {
		start, stop = trace.Start, trace.Stop
	} else if name != "profile" {
		return nil, admin.ErrNotFound
	}
	duration := defaultProfileTime
	if c.query("seconds") != "" {
		var err error
		if duration, err = time.ParseDuration(c.query("seconds") + "s"); err != nil || duration <= 0 || duration > maxProfileTime {
			return nil, badRequest("seconds must be above 0 and at most %v", maxProfileTime.Seconds())
		}
	}
	c.w.Header().Set("Content-Type", "application/octet-stream")
	if err := start(c.w); err != nil {
		return nil, unavailable(err.Error())
	}
	return responder(func(http.ResponseWriter) {
		defer stop()
		clock.Sleep(c.ctx, duration)
	}), nil
}
