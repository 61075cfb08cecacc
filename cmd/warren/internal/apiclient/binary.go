package apiclient

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
)

// Open sends body as it is, which may be nil, and returns the answer unread. Only ctx bounds it.
func (c *Client) Open(ctx context.Context, method, path string, body io.Reader) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.base+"/api/"+path, body)
	if err != nil {
		return nil, err
	}
	if c.user != nil {
		password, _ := c.user.Password()
		request.SetBasicAuth(c.user.Username(), password)
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, cmp.Or(errors.Unwrap(err), err)
	} else if response.StatusCode < http.StatusMultipleChoices {
		return response.Body, nil
	}
	refusal := new(Refusal)
	_ = json.NewDecoder(io.LimitReader(response.Body, maxRefusalBytes)).Decode(refusal) // Not every refusal has a body.
	refusal.Status = response.StatusCode
	return nil, errors.Join(refusal, response.Body.Close())
}

// Upload posts body as it is, and decodes the answer into reply. Only ctx bounds it.
func (c *Client) Upload(ctx context.Context, path string, body io.Reader, reply any) error {
	answer, err := c.Open(ctx, http.MethodPost, path, body)
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewDecoder(answer).Decode(reply), answer.Close()); err != nil {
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
