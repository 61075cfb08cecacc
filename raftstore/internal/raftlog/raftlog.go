// Package raftlog sends the Raft library's logging to slog.
//
// All of it is debug output. The library calls routine events errors and repeats
// them with each retry; package raftstore reports what matters itself, once.
package raftlog

import (
	"context"
	"fmt"
	"log/slog"

	"github.com/hashicorp/go-hclog"
)

// New returns a logger for raft.Config.
func New(log *slog.Logger) hclog.Logger { return logger{hclog.NewNullLogger(), log} }

type logger struct {
	hclog.Logger // Discards whatever is not overridden.
	log          *slog.Logger
}

func (l logger) Debug(msg string, args ...any) {
	if !l.log.Enabled(context.Background(), slog.LevelDebug) {
		return
	}
	for i, arg := range args {
		if format, ok := arg.(hclog.Format); ok && len(format) > 0 {
			args[i] = fmt.Sprintf(fmt.Sprint(format[0]), format[1:]...)
		}
	}
	l.log.Debug("raft: "+msg, args...)
}

func (l logger) Info(msg string, args ...any)  { l.Debug(msg, args...) }
func (l logger) Warn(msg string, args ...any)  { l.Debug(msg, args...) }
func (l logger) Error(msg string, args ...any) { l.Debug(msg, args...) }
