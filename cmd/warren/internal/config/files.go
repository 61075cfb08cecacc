package config

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/warrenmq/warren/cmd/warren/internal/plugins"
)

const (
	maxFileBytes = 1 << 20
	maxFiles     = 256
)

var (
	erlangComment = regexp.MustCompile(`%.*`)
	// erlangSecurity finds the Erlang settings whose absence would open the node up.
	erlangSecurity = regexp.MustCompile(`ssl|tls|auth_|default_pass|default_user|tcp_listeners|loopback_users[\s,'"]*\[\s*[^\s\]]`)
	pluginName     = regexp.MustCompile(`\w+`)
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

func exists(path string) bool {
	_, err := os.Stat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// readFiles returns the entries of the main file and then of conf.d.
func (l *loader) readFiles() (entries []entry) {
	paths, dir := l.mainFile()
	extra := l.env("RABBITMQ_CONFIG_FILES")
	if extra == "" && dir != "" {
		extra = filepath.Join(dir, "conf.d")
	}
	if paths = append(paths, l.listFiles(extra)...); len(paths) > maxFiles {
		l.fail(extra, fmt.Errorf("there are more than %d configuration files", maxFiles))
		return nil
	}
	for _, path := range paths {
		content, err := readSmallFile(path)
		l.fail("configuration", err)
		found, problems := parse(path, content, l.env)
		entries, l.problems = append(entries, found...), append(l.problems, problems...)
	}
	l.ConfigFiles = paths
	l.checkAdvanced(l.companion("RABBITMQ_ADVANCED_CONFIG_FILE", dir, "advanced.config"))
	l.checkPlugins(l.companion("RABBITMQ_ENABLED_PLUGINS_FILE", dir, "enabled_plugins"))
	return entries
}

// mainFile returns the main file, if there is one, and the directory it belongs in.
func (l *loader) mainFile() (paths []string, dir string) {
	if path := cmp.Or(l.flags["config"], l.env("WARREN_CONFIG")); path != "" {
		return []string{path}, filepath.Dir(path)
	}
	path := l.env("RABBITMQ_CONFIG_FILE")
	if path == "" {
		return nil, ""
	}
	// RabbitMQ lets the extension be left out, and starts without the file.
	stem, dir := strings.TrimSuffix(path, ".conf"), filepath.Dir(path)
	for _, candidate := range []string{stem + ".conf", path, stem + ".config"} {
		if exists(candidate) {
			if strings.HasSuffix(candidate, ".config") {
				l.checkAdvanced(candidate)
				return nil, dir
			}
			return []string{candidate}, dir
		}
	}
	l.warn("RABBITMQ_CONFIG_FILE: %s does not exist", path)
	return nil, dir
}

// listFiles returns a directory's *.conf, or what a pattern matches, in name order.
func (l *loader) listFiles(where string) (paths []string) {
	if info, err := os.Stat(where); err != nil && !errors.Is(err, fs.ErrPermission) || err == nil && !info.IsDir() {
		paths, err = filepath.Glob(where)
		l.fail(where, err)
		return paths
	}
	files, err := os.ReadDir(where)
	l.fail("configuration", err)
	for _, f := range files {
		if name := f.Name(); strings.HasSuffix(name, ".conf") && name[0] != '.' {
			paths = append(paths, filepath.Join(where, name))
		}
	}
	return paths
}

// companion returns a file that RabbitMQ keeps beside its configuration, or "".
func (l *loader) companion(variable, dir, name string) string {
	path := l.env(variable)
	if path == "" && dir != "" {
		path = filepath.Join(dir, name)
	}
	if path == "" || !exists(path) {
		return ""
	}
	return path
}

func (l *loader) checkAdvanced(path string) {
	if path == "" {
		return
	}
	content, err := readSmallFile(path)
	l.fail("configuration", err)
	l.checkErlang(path, erlangComment.ReplaceAllString(string(content), ""))
}

func (l *loader) checkErlang(place, terms string) {
	if found := erlangSecurity.FindString(terms); found != "" {
		name, _, _ := strings.Cut(found, "[")
		l.fail(place, fmt.Errorf("Warren reads no Erlang settings, and these seem to concern security (%s): move them into rabbitmq.conf", strings.TrimRight(name, ", \t\r\n'\"")))
	} else if strings.Trim(terms, "[]. \t\r\n") != "" {
		l.warn("%s is ignored: Warren reads no Erlang settings", place)
	}
}

func (l *loader) checkPlugins(path string) {
	if path == "" {
		return
	}
	content, err := readSmallFile(path)
	l.fail("configuration", err)
	for _, name := range pluginName.FindAllString(erlangComment.ReplaceAllString(string(content), ""), maxFiles) {
		if !plugins.BuiltIn(name) {
			l.warn("%s: Warren does not have the plugin %s", path, name)
		}
	}
}
