// Package apiclient is how Warren's commands call a node's management API.
package apiclient

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/warrenmq/warren/cmd/warren/internal/config"
	"github.com/warrenmq/warren/internal/localapi"
)

const (
	requestTimeout  = time.Minute
	maxRefusalBytes = 64 << 10
)

// Target is the node to call: the one at URL, or else the one that runs on DataDir.
type Target struct {
	DataDir, URL string
}

// AddFlags gives a command and its subcommands the flags that choose the target.
func (t *Target) AddFlags(cmd *cobra.Command) {
	flags := cmd.PersistentFlags()
	flags.StringVar(&t.DataDir, "data", "", "data `directory` of a node on this machine, which needs no password (default $WARREN_DATA, or ./data)")
	flags.StringVar(&t.URL, "url", "", "any node's management address, as `http://USER:PASSWORD@HOST:15672` (default $WARREN_URL)")
}

// Client calls one node.
type Client struct {
	// Timeout bounds each request. Zero is a minute.
	Timeout time.Duration

	http *http.Client
	base string
	host string
	user *url.Userinfo
}

// Connect returns a client for the target. A flag of either kind beats both variables.
func (t Target) Connect() (*Client, error) {
	if t.URL == "" && t.DataDir == "" {
		t.URL = os.Getenv("WARREN_URL")
	}
	if t.URL == "" {
		if t.DataDir == "" {
			t.DataDir = config.DataDir(os.Getenv)
		}
		local, err := localapi.Client(t.DataDir)
		if err != nil {
			return nil, fmt.Errorf("%w: name a node with --data or --url", err)
		}
		return &Client{http: local, base: localapi.BaseURL}, nil
	}
	// The parser's own error would repeat the password.
	u, err := url.Parse(t.URL)
	if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return nil, errors.New("--url must look like http://USER:PASSWORD@HOST:15672")
	}
	user := u.User
	u.User = nil
	return &Client{http: new(http.Client), base: strings.TrimSuffix(u.String(), "/"), host: u.Hostname(), user: user}, nil
}

// Do connects for the sake of one request.
func (t Target) Do(ctx context.Context, method, path string, body, reply any) error {
	client, err := t.Connect()
	if err != nil {
		return err
	}
	return client.Do(ctx, method, path, body, reply)
}

// Path escapes names into a path of the API.
func Path(collection string, names ...string) string {
	for _, name := range names {
		collection += "/" + url.PathEscape(name)
	}
	return collection
}

// Refusal is an answer other than success.
type Refusal struct {
	Status int
	Reason string `json:"reason"`
}

func (r *Refusal) Error() string {
	if r.Status == http.StatusUnauthorized {
		return "not authorised: " + cmp.Or(r.Reason, "put a user and password into --url")
	}
	return cmp.Or(r.Reason, fmt.Sprintf("the node answered %d %s", r.Status, http.StatusText(r.Status)))
}

// RefusedWith reports whether err is a Refusal with this status.
func RefusedWith(err error, status int) bool {
	refusal, ok := errors.AsType[*Refusal](err)
	return ok && refusal.Status == status
}

// IsNotFound reports whether err is the node's answer that there is no such thing.
func IsNotFound(err error) bool { return RefusedWith(err, http.StatusNotFound) }

// Header is a header of a request.
type Header struct{ Name, Value string }

// Do sends body as JSON to an escaped path below /api/, and decodes the answer into reply.
// Either may be nil. A json.RawMessage is sent as it is, so that the node's errors fit the
// user's file.
func (c *Client) Do(ctx context.Context, method, path string, body, reply any, headers ...Header) (err error) {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(c.Timeout, requestTimeout))
	defer cancel()
	content, raw := body.(json.RawMessage)
	if body != nil && !raw {
		if content, err = json.Marshal(body); err != nil {
			return err
		}
	}
	return c.send(ctx, method, path, bytes.NewReader(content), reply, append(headers, Header{"Content-Type", "application/json"}))
}

// Upload posts body as it is, and decodes the answer into reply. Only ctx bounds it.
func (c *Client) Upload(ctx context.Context, path string, body io.Reader, reply any) error {
	return c.send(ctx, http.MethodPost, path, body, reply, nil)
}

// Download returns the answer to a GET unread. Only ctx bounds it.
func (c *Client) Download(ctx context.Context, path string) (io.ReadCloser, error) {
	return c.open(ctx, http.MethodGet, path, nil, nil)
}

// open sends a request. It returns the body of a success, and any other answer as a *Refusal.
func (c *Client) open(ctx context.Context, method, path string, body io.Reader, headers []Header) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.base+"/api/"+path, body)
	if err != nil {
		return nil, err
	}
	for _, h := range headers {
		request.Header.Set(h.Name, h.Value)
	}
	if c.user != nil {
		password, _ := c.user.Password()
		request.SetBasicAuth(c.user.Username(), password)
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, cmp.Or(errors.Unwrap(err), err) // Without the method and path, which the user did not type.
	} else if response.StatusCode < http.StatusMultipleChoices {
		return response.Body, nil
	}
	defer func() { _ = response.Body.Close() }()
	refusal := new(Refusal)
	_ = json.NewDecoder(io.LimitReader(response.Body, maxRefusalBytes)).Decode(refusal) // Not every refusal has a body.
	refusal.Status = response.StatusCode
	return nil, refusal
}

// send sends a request, and decodes the answer into reply unless that is nil.
func (c *Client) send(ctx context.Context, method, path string, body io.Reader, reply any, headers []Header) error {
	answer, err := c.open(ctx, method, path, body, headers)
	if err != nil {
		return err
	}
	defer func() { _ = answer.Close() }()
	if reply == nil {
		return nil
	}
	if err := json.NewDecoder(answer).Decode(reply); err != nil {
		return fmt.Errorf("reading the node's answer: %w", err)
	}
	return nil
}

// As returns a client of the same node that logs in as another user.
func (c *Client) As(user *url.Userinfo) *Client {
	other := *c
	other.user = user
	return &other
}

// Host returns the node's host, or "" if it was found by its data directory.
func (c *Client) Host() string { return c.host }
