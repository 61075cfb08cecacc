package mgmt

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/internal/refusal"
	"github.com/warrenmq/warren/mgmt/internal/shape"
)

// status is a reply without a body.
type status int

// responder is a reply that writes itself.
type responder func(w http.ResponseWriter)

// saved is the reply to a PUT.
func saved(created bool, err error) (any, error) {
	if created {
		return status(http.StatusCreated), err
	}
	return done(err)
}

// done is the reply to a change that has nothing to report.
func done(err error) (any, error) { return status(http.StatusNoContent), err }

func (c *call) send(reply any) error {
	switch reply := reply.(type) {
	case status:
		c.w.WriteHeader(int(reply))
	case responder:
		reply(c.w)
	default:
		if columns := c.columns(); columns != nil {
			reply = shape.Columns(reply, columns)
		}
		return writeJSON(c.w, http.StatusOK, reply)
	}
	return nil
}

// writeJSON fails only if value cannot be encoded, and has then written nothing.
func writeJSON(w http.ResponseWriter, code int, value any) error {
	body, err := json.Marshal(value)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_, _ = w.Write(body) // Nobody is left to tell if the client has gone.
	return nil
}

// Refusal is the body of every error reply. The wording is RabbitMQ's, both
// spellings of "authorised" included, because tools match on it.
type Refusal struct {
	status int
	Kind   string `json:"error"`
	Reason string `json:"reason"`
}

func (r *Refusal) Error() string { return r.Kind + ": " + r.Reason }

func badRequest(format string, args ...any) error {
	return &Refusal{http.StatusBadRequest, "bad_request", fmt.Sprintf(format, args...)}
}

func notAuthorised(reason string) error {
	return &Refusal{http.StatusUnauthorized, "not_authorised", reason}
}

func missing(reason string) error { return &Refusal{http.StatusNotFound, "not_found", reason} }

func unavailable(reason string) error {
	return &Refusal{http.StatusServiceUnavailable, "service_unavailable", reason}
}

func errWrongPassword() error {
	return &Refusal{http.StatusUnauthorized, "not_authorized", "Not_Authorized"}
}

var errNoCredentials = errors.New("no credentials")

func (c *call) fail(err error) {
	if errors.Is(err, errNoCredentials) {
		// A challenge would make a browser put its own dialog over the UI.
		if c.r.Header.Get("X-Requested-With") == "" {
			c.w.Header().Set("WWW-Authenticate", `Basic realm="RabbitMQ Management"`)
		}
		c.w.WriteHeader(http.StatusUnauthorized)
		return
	}
	var r *Refusal
	if !errors.As(translate(err), &r) {
		c.settings.Logger.Error("An API request failed", "method", c.r.Method, "route", c.route.path, "error", err)
		r = &Refusal{http.StatusInternalServerError, "internal_server_error", err.Error()}
	}
	_ = writeJSON(c.w, r.status, r) // Two strings always encode.
}

// translate turns the broker's errors into refusals.
func translate(err error) error {
	var refused *refusal.Error
	switch {
	case errors.Is(err, admin.ErrNotFound):
		return &Refusal{http.StatusNotFound, "Object Not Found", "Not Found"}
	case errors.Is(err, admin.ErrUnavailable):
		return unavailable(err.Error())
	case errors.Is(err, context.DeadlineExceeded), errors.Is(err, context.Canceled):
		return unavailable("the broker did not answer in time; a change may still take effect")
	case !errors.As(err, &refused):
		return err
	}
	switch refused.Kind {
	case refusal.Forbidden, refusal.NotAllowed:
		return notAuthorised("Access refused.")
	case refusal.NotFound:
		return missing(refused.Text)
	case refusal.Unavailable, refusal.Disconnected, refusal.Exhausted:
		return unavailable(refused.Text)
	}
	return badRequest("%s", refused.Text)
}
