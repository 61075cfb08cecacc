package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	maxFileBytes = 1 << 20
	maxFiles     = 256
)

func readSmallFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	content, err := io.ReadAll(io.LimitReader(f, maxFileBytes+1))
	if len(content) > maxFileBytes {
		return nil, fmt.Errorf("%s is larger than %d bytes", path, maxFileBytes)
	}
	return content, err
}

// readText returns a file's text with Unix line endings. It goes by a byte-order
// mark, because Windows PowerShell's > writes UTF-16.
func (l *loader) readText(path string) string {
	content, err := readSmallFile(path)
	if err == nil {
		content, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), content)
	}
	l.fail("configuration", err)
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(content))
}

// readTerms returns the items of a file that holds one Erlang list.
func (l *loader) readTerms(path string) []term {
	items, err := parseList(path, l.readText(path))
	if err != nil {
		l.problems = append(l.problems, err)
	}
	return items
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// readFiles returns the entries of the main file, then of conf.d, then of the Erlang files.
func (l *loader) readFiles() (entries []entry) {
	paths, erlang := l.mainFile()
	extra := l.extraFiles()
	if paths = append(paths, l.listFiles(extra)...); len(paths) > maxFiles {
		l.fail(extra, fmt.Errorf("there are more than %d configuration files", maxFiles))
		return nil
	}
	for _, path := range paths {
		found, problems := parse(path, l.readText(path), l.env)
		entries, l.problems = append(entries, found...), append(l.problems, problems...)
	}
	advanced := l.companion("RABBITMQ_ADVANCED_CONFIG_FILE", "advanced.config")
	for _, path := range []string{erlang, advanced} {
		if path != "" {
			entries, paths = l.addErlangFile(entries, path), append(paths, path)
		}
	}
	l.ConfigFiles = paths
	return entries
}

// ownFile is the main file if it was named to Warren, and so has to exist.
func (l *loader) ownFile() string { return cmp.Or(l.flags["config"], l.env("WARREN_CONFIG")) }

func (l *loader) namedFile() string { return cmp.Or(l.ownFile(), l.env("RABBITMQ_CONFIG_FILE")) }

// homeDir stands for /etc/rabbitmq, or is "". A conf.d that is named implies it.
func (l *loader) homeDir() string {
	named := cmp.Or(l.flags["config-dir"], l.env("WARREN_CONFIG_DIR"))
	if extra := l.extraDir(); named == "" && filepath.Base(extra) == "conf.d" {
		return filepath.Dir(extra)
	}
	return named
}

// extraDir is the directory of RABBITMQ_CONFIG_FILES, or "".
func (l *loader) extraDir() string {
	where := l.env("RABBITMQ_CONFIG_FILES")
	if where == "" {
		return ""
	} else if info, err := os.Stat(where); err == nil && info.IsDir() || filepath.Base(where) == "conf.d" {
		return filepath.Clean(where)
	}
	return filepath.Dir(where)
}

func (l *loader) mainDir() string {
	if path := l.namedFile(); path != "" {
		return filepath.Dir(path)
	}
	return ""
}

// mainFile returns the main file, if there is one, and its older form in Erlang terms.
func (l *loader) mainFile() (paths []string, erlang string) {
	path := l.namedFile()
	if home := l.homeDir(); path == "" && home != "" {
		path = filepath.Join(home, "rabbitmq.conf")
	} else if path == "" {
		return nil, ""
	}
	// RabbitMQ lets the extension be left out, and starts without the file.
	stem := strings.TrimSuffix(strings.TrimSuffix(path, ".conf"), ".config")
	if own := l.ownFile(); own != "" && (own != stem+".config" || !exists(own)) {
		paths = []string{own}
	} else if exists(stem + ".conf") {
		paths = []string{stem + ".conf"}
	} else if path == stem && exists(path) {
		paths = []string{path}
	}
	if exists(stem + ".config") {
		erlang = stem + ".config"
	} else if paths == nil && l.namedFile() != "" {
		l.warn("RABBITMQ_CONFIG_FILE: %s does not exist", path)
	}
	return paths, erlang
}

// extraFiles is the directory or pattern of the files that follow the main one, or "".
func (l *loader) extraFiles() string {
	where := l.env("RABBITMQ_CONFIG_FILES")
	if dir := cmp.Or(l.homeDir(), l.mainDir()); where == "" && dir != "" {
		return filepath.Join(dir, "conf.d")
	}
	return where
}

// listFiles returns a directory's *.conf, or what a pattern matches, in name order.
func (l *loader) listFiles(where string) (paths []string) {
	if info, err := os.Stat(where); err != nil && !errors.Is(err, fs.ErrPermission) || err == nil && !info.IsDir() {
		paths, err = filepath.Glob(where)
		l.fail(where, err)
	} else {
		files, err := os.ReadDir(where)
		l.fail("configuration", err)
		for _, f := range files {
			if name := f.Name(); strings.HasSuffix(name, ".conf") && name[0] != '.' {
				paths = append(paths, filepath.Join(where, name))
			}
		}
	}
	return slices.DeleteFunc(paths, func(path string) bool { return filepath.Base(path) == variablesFile })
}

// companion returns a file that RabbitMQ keeps beside its configuration, or "".
func (l *loader) companion(variable, name string) string {
	if path := l.env(variable); path != "" {
		for _, candidate := range []string{path, path + filepath.Ext(name)} {
			if exists(candidate) {
				return candidate
			}
		}
		l.warn("%s: %s does not exist", variable, path)
		return ""
	}
	for _, dir := range []string{l.mainDir(), l.homeDir(), l.extraDir()} {
		if path := filepath.Join(dir, name); dir != "" && exists(path) {
			return path
		}
	}
	return ""
}
