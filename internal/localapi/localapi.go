// Package localapi lets whoever can read a node's data directory use its
// management API without a password, even when the HTTP listener is off.
//
// The node serves the API on a Unix socket, and writes the socket's path and a
// token to admin.json. The token is new at each start, and is honoured only on
// that socket.
//
//	{"version": 1, "socket": "/var/lib/warren/admin.sock", "token": "..."}
package localapi

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"
)

const (
	// BaseURL starts the URL of each request made with Client. Its host is never looked up.
	BaseURL = "http://localhost"

	fileName   = "admin.json"
	socketName = "admin.sock"
	version    = 1
	// spareSuffix names the last token's file, whose room the next one needs on a full disk.
	spareSuffix = ".new"
)

// ErrNotRunning says that no node is serving from a data directory.
var ErrNotRunning = errors.New("no node is running")

type address struct {
	Version int    `json:"version"`
	Socket  string `json:"socket"`
	Token   string `json:"token"`
}

// Listener is the node's end.
type Listener struct {
	net.Listener
	token string
	file  string
	// socketDir is set if the socket needed a directory of its own.
	socketDir string
}

// Listen opens the socket and writes the token. The caller must hold the data
// directory's lock, because what an earlier process left there is replaced.
func Listen(dataDir string) (*Listener, error) {
	dataDir, err := filepath.Abs(dataDir)
	if err != nil {
		return nil, err
	}
	file, socket := filepath.Join(dataDir, fileName), filepath.Join(dataDir, socketName)
	l := &Listener{token: rand.Text(), file: file}
	_ = os.Remove(socket)
	if l.Listener, err = net.Listen("unix", socket); err != nil {
		// A socket's path is limited to about 100 bytes, and some volumes hold no sockets.
		dir, err := os.MkdirTemp("", "warren")
		if err != nil {
			return nil, err
		}
		socket = filepath.Join(dir, socketName)
		if l.Listener, err = net.Listen("unix", socket); err != nil {
			return nil, errors.Join(err, os.Remove(dir))
		}
		l.socketDir = dir
	}
	content, err := json.Marshal(address{Version: version, Socket: socket, Token: l.token})
	if err == nil {
		err = replace(file, content)
	}
	if err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return l, nil
}

// replace writes over the spare file, and renames that so that a reader never sees half of it.
func replace(file string, content []byte) error {
	spare := file + spareSuffix
	_ = os.Rename(file, spare) // A node that was killed has left it.
	if info, err := os.Lstat(spare); err != nil || !info.Mode().IsRegular() || os.Chmod(spare, 0o600) != nil {
		_ = os.Remove(spare)
	}
	f, err := os.OpenFile(spare, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(content)
	if err := errors.Join(err, f.Truncate(int64(len(content))), f.Close()); err != nil {
		return err
	}
	return os.Rename(spare, file)
}

// Admits reports whether the request carries the token.
func (l *Listener) Admits(r *http.Request) bool {
	return subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+l.token)) == 1
}

// Close stops listening and withdraws the token.
func (l *Listener) Close() error {
	err := l.Listener.Close()
	_ = os.Rename(l.file, l.file+spareSuffix) // A token without its socket admits nobody.
	if l.socketDir != "" {
		_ = os.Remove(l.socketDir)
	}
	return err
}

// Client returns a client whose requests, to BaseURL, reach the node that runs
// on dataDir as an administrator to whom no permission pattern applies. If the
// node has died, its requests fail with ErrNotRunning.
func Client(dataDir string) (*http.Client, error) {
	file := filepath.Join(dataDir, fileName)
	content, err := os.ReadFile(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w on %s, or it is still waiting for its cluster, which its log would say", ErrNotRunning, dataDir)
	} else if err != nil {
		return nil, err
	}
	var to address
	if err := json.Unmarshal(content, &to); err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	if to.Version > version {
		return nil, fmt.Errorf("%s was written by a newer Warren (format %d, this one reads %d)", file, to.Version, version)
	}
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "unix", to.Socket)
		if err != nil && !errors.Is(err, fs.ErrPermission) {
			err = fmt.Errorf("%w on %s: %w", ErrNotRunning, dataDir, err)
		}
		return conn, err
	}
	return &http.Client{Transport: &bearer{Transport: &http.Transport{DialContext: dial}, token: to.Token}}, nil
}

type bearer struct {
	*http.Transport
	token string
}

func (b *bearer) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Authorization", "Bearer "+b.token)
	return b.Transport.RoundTrip(r)
}
