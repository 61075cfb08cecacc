package mgmt

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/warrenmq/warren/broker/admin"
)

const (
	defaultBodyLimit = 1 << 20
	defaultTimeout   = 30 * time.Second
)

// allRoutes is the whole API. Each api_*.go file contributes one list.
func allRoutes() []route {
	return slices.Concat(
		overviewRoutes(),
		clusterRoutes(),
		healthRoutes(),
		damageRoutes(),
		signInRoutes(),
		vhostRoutes(),
		userRoutes(),
		permissionRoutes(),
		limitRoutes(),
		queueRoutes(),
		groupRoutes(),
		messageRoutes(),
		browseRoutes(),
		transferRoutes(),
		exchangeRoutes(),
		bindingRoutes(),
		clientRoutes(),
		streamRoutes(),
		policyRoutes(),
		parameterRoutes(),
		definitionRoutes(),
		backupRoutes(),
		debugRoutes(),
	)
}

// route is one operation of the API. The OpenAPI description is made from it.
type route struct {
	method string
	// path is relative to /api/. A segment in braces matches anything. One
	// named {vhost} must exist and be open to the caller; see checkVHost.
	path     string
	segments []string
	role     role
	handle   handler
	summary  string

	// body and reply are values of the types that are read and returned.
	body, reply any
	// statuses are those of success.
	statuses []int
	query    []string
	// paged lists change their shape when a page is asked for.
	paged bool
	// watching opens every virtual host to the monitoring tag.
	watching bool
	// anyVHost leaves a missing virtual host to the handler.
	anyVHost bool
	// heavy requests take one of a few slots, and light ones take none.
	heavy, light bool
	timeout      time.Duration
}

// handler returns a value to send as JSON, a status, or a responder.
type handler func(c *call) (any, error)

func newRoute(method, path string, role role, handle handler, summary string, statuses ...int) route {
	return route{
		method: method, path: path, segments: strings.Split(path, "/"), role: role,
		handle: handle, summary: summary, statuses: statuses, timeout: defaultTimeout,
	}
}

func get(path string, role role, handle handler, summary string) route {
	return newRoute(http.MethodGet, path, role, handle, summary, http.StatusOK)
}

func put(path string, role role, handle handler, summary string) route {
	return newRoute(http.MethodPut, path, role, handle, summary, http.StatusCreated, http.StatusNoContent)
}

func post(path string, role role, handle handler, summary string) route {
	return newRoute(http.MethodPost, path, role, handle, summary, http.StatusNoContent)
}

// putJSON and postJSON take a handler of the decoded body. Its type also describes
// the body in OpenAPI, so the two cannot disagree.
func putJSON[T any](path string, role role, handle func(*call, T) (any, error), summary string) route {
	return put(path, role, using(decode[T], handle), summary).reads(*new(T))
}

func postJSON[T any](path string, role role, handle func(*call, T) (any, error), summary string) route {
	return post(path, role, using(decode[T], handle), summary).reads(*new(T))
}

// using makes a handler of two steps: read takes something from the request, or
// refuses it, and handle answers with what was read.
func using[T any](read func(*call) (T, error), handle func(*call, T) (any, error)) handler {
	return func(c *call) (any, error) {
		value, err := read(c)
		if err != nil {
			return nil, err
		}
		return handle(c, value)
	}
}

// finder returns the objects that a request's path names. Their type also describes
// the reply in OpenAPI.
type finder[T any] = func(*call) ([]T, error)

func getList[T any](path string, role role, find finder[T], summary string) route {
	return get(path, role, using(find, list[T]), summary).returns([]T{})
}

func getPages[T any](path string, role role, find finder[T], summary string) route {
	return getList(path, role, find, summary).pages([]T{})
}

func getOne[T any](path string, role role, find finder[T], summary string) route {
	show := func(_ *call, found T) (any, error) { return found, nil }
	return get(path, role, using(one(find), show), summary).returns(*new(T))
}

// one refuses a path that names nothing, and otherwise returns the first that it names.
func one[T any](find finder[T]) func(*call) (T, error) {
	return func(c *call) (none T, err error) {
		found, err := find(c)
		if err != nil || len(found) == 0 {
			return none, cmp.Or(err, admin.ErrNotFound)
		}
		return found[0], nil
	}
}

func remove(path string, role role, handle handler, summary string) route {
	return newRoute(http.MethodDelete, path, role, handle, summary, http.StatusNoContent)
}

func (r route) reads(body any) route { r.body = body; return r }

func (r route) returns(reply any) route { r.reply = reply; return r.answers(http.StatusOK) }

// pages is returns for a list that takes the paging parameters.
func (r route) pages(list any) route { r.paged = true; return r.returns(list) }

func (r route) answers(statuses ...int) route { r.statuses = statuses; return r }

// takes names query parameters, which queryParameters describes.
func (r route) takes(query ...string) route { r.query = slices.Concat(r.query, query); return r }

func (r route) forWatchers() route { r.watching = true; return r }

func (r route) withAnyVHost() route { r.anyVHost = true; return r }

func (r route) asHeavy() route { r.heavy = true; return r }

func (r route) asLight() route { r.light = true; return r }

func (r route) within(timeout time.Duration) route { r.timeout = timeout; return r }

func isVariable(segment string) bool { return strings.HasPrefix(segment, "{") }

// splitPath splits first and decodes second, so that a name may hold anything.
func splitPath(path string) ([]string, error) {
	segments := strings.Split(strings.TrimSuffix(path, "/"), "/")
	for i, segment := range segments {
		var err error
		if segments[i], err = url.PathUnescape(segment); err != nil {
			return nil, badRequest("the path is not properly escaped: %v", err)
		}
	}
	return segments, nil
}

// findRoute returns the route for a method and path, preferring literal
// segments to variables. Failing that, it returns the methods that the path has.
func findRoute(routes []route, method string, segments []string) (found *route, allowed []string) {
	if method == http.MethodHead {
		method = http.MethodGet
	}
	for i := range routes {
		r := &routes[i]
		if !slices.EqualFunc(r.segments, segments, func(want, got string) bool { return want == got || isVariable(want) }) {
			continue
		}
		if !slices.Contains(allowed, r.method) {
			allowed = append(allowed, r.method)
		}
		if r.method == method && (found == nil || strings.Count(r.path, "{") < strings.Count(found.path, "{")) {
			found = r
		}
	}
	return found, allowed
}
