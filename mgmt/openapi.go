package mgmt

import (
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/internal/version"
	"github.com/warrenmq/warren/mgmt/internal/shape"
)

// queryParameters gives the type and meaning of each name that routes take.
var queryParameters = map[string][2]string{
	"columns":             {"string", "Fields to return, with commas between them and dots for nesting"},
	"sort":                {"string", "Field to order by"},
	"sort_reverse":        {"boolean", "Order from last to first"},
	"page":                {"integer", "Page to return, from 1; makes the reply an object"},
	"page_size":           {"integer", "Items on a page, 100 by default and 500 at most"},
	"name":                {"string", "With page: keep items whose name holds this text, in any case"},
	"use_regex":           {"boolean", "Read name as a regular expression"},
	"disable_stats":       {"boolean", "Leave counts out"},
	"enable_queue_totals": {"boolean", "Bring counts back despite disable_stats"},
	"lengths_age":         {"integer", "Seconds of history to give for queue lengths"},
	"lengths_incr":        {"integer", "Seconds between samples of queue lengths"},
	"msg_rates_age":       {"integer", "Seconds of history to give for message counters"},
	"msg_rates_incr":      {"integer", "Seconds between samples of message counters"},
	"if-empty":            {"boolean", "Refuse if there are messages"},
	"if-unused":           {"boolean", "Refuse if there are consumers or, for an exchange, bindings"},
	"download":            {"string", "File name for a browser to save the reply under"},
	"dry_run":             {"boolean", "Check and report, but change nothing"},
	"older_nack_rule":     {"boolean", "Have a nack with requeue count toward the delivery limit"},
	"report":              {"boolean", "Answer 200 with warnings and counts instead of 204"},
	"force":               {"boolean", "Remove the node even if messages are lost with it"},
	"state":               {"string", "ready, unacked, delayed, forwarding or parked, with commas between them; all by default"},
	"limit":               {"integer", "Messages on a page, 50 by default and 1000 at most"},
	"cursor":              {"string", "The next_cursor of the page before, or a message's id"},
	"group":               {"string", "With state=parked, keep what this consumer group of a stream has parked"},
	"contains":            {"string", "Keep messages with this text in their body, routing key or properties"},
	"truncate":            {"integer", "Bytes to show of each body, 50000 by default"},
	"encoding":            {"string", "auto or base64"},
	"offset":              {"string", "A place in a stream: a number, or for browsing also first, last or next"},
	"timestamp":           {"string", "Where to start in a stream: Unix milliseconds, or RFC 3339"},
	"wait":                {"integer", "Seconds to wait for the end before answering 202, 10 by default and 25 at most"},
	"seconds":             {"number", "Length of a CPU profile or a trace"},
	"debug":               {"integer", "1 or 2 for text"},
}

func showOpenAPI(c *call) (any, error) {
	components := shape.Components{}
	paths := map[string]admin.Object{}
	for _, r := range c.routes {
		if paths["/"+r.path] == nil {
			paths["/"+r.path] = admin.Object{}
		}
		paths["/"+r.path][strings.ToLower(r.method)] = r.describe(components)
	}
	return admin.Object{
		"openapi":  "3.1.0",
		"info":     admin.Object{"title": "Warren management API", "version": version.Warren},
		"servers":  []admin.Object{{"url": c.prefix() + "/api"}},
		"security": []admin.Object{{"basic": []string{}}, {"session": []string{}}},
		"paths":    paths,
		"components": admin.Object{
			"schemas": components,
			"securitySchemes": admin.Object{
				"basic":   admin.Object{"type": "http", "scheme": "basic"},
				"session": admin.Object{"type": "apiKey", "in": "cookie", "name": c.cookie("", 0).Name},
			},
		},
	}, nil
}

func (r route) describe(components shape.Components) admin.Object {
	content := func(schema shape.Schema) admin.Object {
		return admin.Object{"application/json": admin.Object{"schema": schema}}
	}
	responses := admin.Object{
		"default": admin.Object{"description": "A refusal", "content": content(components.Of(reflect.TypeFor[Refusal]()))},
	}
	for _, code := range r.statuses {
		response := admin.Object{"description": http.StatusText(code)}
		if r.reply != nil && code != http.StatusNoContent {
			response["content"] = content(r.replySchema(components))
		}
		responses[strconv.Itoa(code)] = response
	}
	operation := admin.Object{"summary": r.summary, "x-required-tag": r.role, "parameters": r.describeParameters(), "responses": responses}
	if r.body != nil {
		operation["requestBody"] = admin.Object{"content": content(components.Of(reflect.TypeOf(r.body)))}
	}
	if r.role == anyone {
		operation["security"] = []admin.Object{}
	}
	return operation
}

func (r route) replySchema(components shape.Components) shape.Schema {
	schema := components.Of(reflect.TypeOf(r.reply))
	if !r.paged {
		return schema
	}
	page := shape.Schema{"items": schema}
	for _, name := range []string{"page", "page_size", "page_count", "item_count", "filtered_count", "total_count"} {
		page[name] = shape.Schema{"type": "integer"}
	}
	return shape.Schema{"anyOf": []shape.Schema{schema, {"type": "object", "properties": page}}}
}

func (r route) describeParameters() []admin.Object {
	parameters := []admin.Object{}
	for _, segment := range r.segments {
		if isVariable(segment) {
			parameters = append(parameters, admin.Object{
				"name": strings.Trim(segment, "{}"), "in": "path", "required": true, "schema": shape.Schema{"type": "string"},
			})
		}
	}
	query := slices.Clone(r.query)
	if r.method == http.MethodGet && r.reply != nil && reflect.TypeOf(r.reply).Kind() == reflect.Slice {
		query = append(query, "columns", "sort", "sort_reverse")
	}
	if r.paged {
		query = append(query, "page", "page_size", "name", "use_regex")
	}
	for _, name := range query {
		parameters = append(parameters, admin.Object{
			"name": name, "in": "query", "description": queryParameters[name][1], "schema": shape.Schema{"type": queryParameters[name][0]},
		})
	}
	return parameters
}
