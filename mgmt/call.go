package mgmt

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/internal/budget"
)

// call is one request on its way through the API.
type call struct {
	*Server
	w http.ResponseWriter
	r *http.Request
	// local says that the request showed the data directory's token.
	local bool

	ctx      context.Context
	route    *route
	segments []string
	user     admin.User
	// signIn is set if the caller was identified by a cookie.
	signIn *signIn
	memory budget.Account
}

func (c *call) dispatch(path string) {
	c.w.Header().Set("Cache-Control", "no-store")
	defer c.memory.Set(0)
	if err := c.run(path); err != nil {
		c.fail(err)
	}
}

func (c *call) run(path string) (err error) {
	if c.segments, err = splitPath(path); err != nil {
		return err
	}
	var allowed []string
	if c.route, allowed = findRoute(c.routes, c.r.Method, c.segments); allowed == nil {
		return admin.ErrNotFound
	} else if c.route == nil {
		c.w.Header().Set("Allow", strings.Join(allowed, ", "))
		return &Refusal{http.StatusMethodNotAllowed, "method_not_allowed", "Allowed methods: " + strings.Join(allowed, ", ")}
	}
	ctx, cancel := context.WithTimeout(c.r.Context(), c.route.timeout)
	defer cancel()
	c.ctx = ctx
	// This fails only on a connection that is gone.
	_ = http.NewResponseController(c.w).SetWriteDeadline(time.Now().Add(c.route.timeout + transferTimeout))

	if err := c.authorize(); err != nil {
		return err
	}
	if !c.route.light {
		slots := c.slots
		if c.route.heavy || c.r.ContentLength > defaultBodyLimit || c.r.ContentLength < 0 {
			slots = c.heavySlots
		}
		select {
		case slots <- struct{}{}:
			defer func() { <-slots }()
		case <-ctx.Done():
			return unavailable("too many requests are in progress on this node")
		}
	}
	reply, err := c.route.handle(c)
	if err != nil {
		return err
	}
	return c.send(reply)
}

// lookup returns the path's segment for {name}, if the route has one.
func (c *call) lookup(name string) (string, bool) {
	i := slices.Index(c.route.segments, "{"+name+"}")
	if i < 0 {
		return "", false
	}
	return c.segments[i], true
}

// param is lookup with "" for a name that the route lacks.
func (c *call) param(name string) string {
	value, _ := c.lookup(name)
	return value
}

// matches reports whether value is the path's {name}, or the route has none.
func (c *call) matches(name, value string) bool {
	want, present := c.lookup(name)
	return !present || want == value
}

func (c *call) query(name string) string { return c.r.URL.Query().Get(name) }

func (c *call) flag(name string) bool { return c.query(name) == "true" }

func (c *call) actor() admin.Actor { return admin.Actor{User: c.user.Name, Local: c.local} }

// queue is the queue that the path names.
func (c *call) queue() admin.Ref { return admin.Ref{VHost: c.param("vhost"), Name: c.param("queue")} }

// exchange is the exchange that the path names as {name}.
func (c *call) exchange(name string) admin.Ref {
	ref := admin.Ref{VHost: c.param("vhost"), Name: c.param(name)}
	if ref.Name == "amq.default" {
		ref.Name = ""
	}
	return ref
}

// filter returns the items that keep accepts.
func filter[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}

// gather joins the parts of all items into one list.
func gather[T, P any](items []T, partsOf func(T) []P) (parts []P) {
	for _, item := range items {
		parts = append(parts, partsOf(item)...)
	}
	return parts
}
