package config

import (
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
)

// silent is above every level that is logged at.
const silent = slog.LevelError + 100

// Log says where the node's log goes.
type Log struct {
	Console                 bool
	File                    string
	ConsoleLevel, FileLevel slog.Level
	ConsoleJSON, FileJSON   bool
}

func (l *loader) logKeys() []key {
	log := &l.Log
	return []key{
		{"log.console", boolean(&log.Console)},
		{"log.console.level", level(&log.ConsoleLevel)},
		{"log.console.formatter", format(&log.ConsoleJSON)},
		{"log.dir", text(&l.logDir)},
		{"log.file", text(&log.File)},
		{"log.file.level", level(&log.FileLevel)},
		{"log.file.formatter", format(&log.FileJSON)},
	}
}

func (l *loader) settleLog() {
	switch file := &l.Log.File; {
	case *file == "false":
		*file = ""
	case *file == "" && l.logDir != "":
		*file = filepath.Join(l.logDir, "warren.log")
	case *file != "" && !filepath.IsAbs(*file):
		*file = filepath.Join(l.logDir, *file)
	}
}

func level(to ...*slog.Level) setter {
	return func(value string) error {
		chosen, known := map[string]slog.Level{
			"debug": slog.LevelDebug, "info": slog.LevelInfo, "notice": slog.LevelInfo, "warn": slog.LevelWarn, "warning": slog.LevelWarn,
			"error": slog.LevelError, "critical": slog.LevelError, "alert": slog.LevelError, "emergency": slog.LevelError, "none": silent,
		}[value]
		if !known {
			return fmt.Errorf("%.100q is not debug, info, warning, error or none", value)
		}
		for _, level := range to {
			*level = chosen
		}
		return nil
	}
}

func format(isJSON ...*bool) setter {
	return func(value string) error {
		if value != "json" && value != "text" && value != "plaintext" {
			return fmt.Errorf("%.100q is not text or json", value)
		}
		for _, to := range isJSON {
			*to = value == "json"
		}
		return nil
	}
}

// Output is an open log.
type Output struct {
	*slog.Logger
	// Always writes to the console and the file whatever their levels.
	Always *slog.Logger
	file   *os.File
}

// Open opens the log. With no file it goes to the console, so that it is never lost.
func (l Log) Open(console io.Writer) (*Output, error) {
	handler := func(out io.Writer, isJSON bool, level slog.Level) slog.Handler {
		if isJSON {
			return slog.NewJSONHandler(out, &slog.HandlerOptions{Level: level})
		}
		return slog.NewTextHandler(out, &slog.HandlerOptions{Level: level})
	}
	levelled, always := handler(console, l.ConsoleJSON, l.ConsoleLevel), handler(console, l.ConsoleJSON, slog.LevelInfo)
	if l.File == "" {
		return &Output{Logger: slog.New(levelled), Always: slog.New(always)}, nil
	}
	_ = os.MkdirAll(filepath.Dir(l.File), 0o750) // Opening the file gives the better error.
	file, err := os.OpenFile(l.File, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o640)
	if err != nil {
		return nil, fmt.Errorf("the log: %w", err)
	}
	if !l.Console {
		levelled = slog.DiscardHandler
	}
	return &Output{
		Logger: slog.New(slog.NewMultiHandler(levelled, handler(file, l.FileJSON, l.FileLevel))),
		Always: slog.New(slog.NewMultiHandler(always, handler(file, l.FileJSON, slog.LevelInfo))),
		file:   file,
	}, nil
}

// Close closes the log's file.
func (o *Output) Close() error {
	if o.file == nil {
		return nil
	}
	return o.file.Close()
}
