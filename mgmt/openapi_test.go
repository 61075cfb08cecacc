package mgmt_test

import (
	"encoding/json"
	"fmt"
	"net/url"
	"regexp"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/test/brokertest"
)

type schema struct {
	Ref                  string `json:"$ref"`
	Type                 string
	AnyOf                []schema
	Items                *schema
	Properties           map[string]schema
	AdditionalProperties *schema
	Required             []string
}

type description struct {
	Paths map[string]map[string]struct {
		Tag        string `json:"x-required-tag"`
		Parameters []struct {
			Name   string
			Schema schema
		}
		Responses map[string]struct {
			Content map[string]struct{ Schema schema }
		}
	}
	Components struct{ Schemas map[string]schema }
}

func (d *description) check(s schema, value any) error {
	if s.Ref != "" {
		return d.check(d.Components.Schemas[strings.TrimPrefix(s.Ref, "#/components/schemas/")], value)
	}
	if s.Type == "" {
		var err error
		for i := len(s.AnyOf) - 1; i >= 0; i-- {
			if err = d.check(s.AnyOf[i], value); err == nil {
				break
			}
		}
		return err
	}
	kind := map[string]string{"<nil>": "null", "bool": "boolean", "string": "string", "json.Number": "number"}[fmt.Sprintf("%T", value)]
	switch value := value.(type) {
	case []any:
		for i := 0; i < len(value) && s.Items != nil; i++ {
			if err := d.check(*s.Items, value[i]); err != nil {
				return err
			}
		}
		kind = "array"
	case map[string]any:
		if err := d.checkObject(s, value); err != nil {
			return err
		}
		kind = "object"
	case json.Number:
		if s.Type == "integer" && !strings.ContainsAny(value.String(), ".e") {
			return nil
		}
	}
	if kind != s.Type {
		return fmt.Errorf("%v is not of type %s", value, s.Type)
	}
	return nil
}

func (d *description) checkObject(s schema, object map[string]any) error {
	for _, name := range s.Required {
		if _, present := object[name]; !present {
			return fmt.Errorf("%s is missing", name)
		}
	}
	for name, item := range object {
		property, described := s.Properties[name]
		if s.AdditionalProperties != nil {
			property = *s.AdditionalProperties
		} else if !described {
			return fmt.Errorf("%s is not described", name)
		}
		if err := d.check(property, item); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

// startFurnished returns a broker with one of everything, and the name of each
// by the variable that stands for it in paths.
func startFurnished(t *testing.T) (*api, map[string]string) {
	a := start(t)
	a.Declare("it", brokertest.Stream())
	ch := a.Channel()
	brokertest.Must(t, ch.Qos(1, 0, false))
	must(ch.Consume("it", "", false, false, false, false, amqp.Table{"x-stream-group": "it"}))(t)
	a.PublishConfirmed("it", "m")
	a.addUser("it", "", "/")
	a.want(201, "PUT exchanges/%2F/it")
	a.want(201, "POST bindings/%2F/e/it/q/it", `{"routing_key":"it"}`)
	a.want(201, "POST bindings/%2F/e/it/e/it", `{"routing_key":"it"}`)
	a.want(201, "PUT topic-permissions/%2F/it", `{"exchange":"it","write":"","read":""}`)
	a.want(201, "PUT policies/%2F/it", `{"pattern":"it","definition":{"max-length-bytes":100000}}`)
	a.want(201, "PUT operator-policies/%2F/it", `{"pattern":"it","definition":{"max-length-bytes":100000}}`)
	a.want(201, "PUT parameters/it/%2F/it", `{"value":[1]}`)
	a.want(201, "PUT global-parameters/it", `{"value":1}`)
	a.want(204, "PUT vhost-limits/%2F/max-queues", `{"value":9}`)
	a.want(204, "PUT user-limits/it/max-channels", `{"value":9}`)
	a.Declare("dead")
	transfer := strings.Trim(a.want(200, "POST queues/%2F/dead/redrive").at("id"), `"`)
	connection := strings.Trim(a.get("connections").at("0.name"), `"`)
	return a, map[string]string{
		"vhost": "/", "node": "warren", "connection": connection, "channel": strings.Trim(a.get("channels").at("0.name"), `"`),
		"port": "1", "protocols": "amqp", "within": "1", "unit": "days", "profile": "heap", "transfer": transfer,
	}
}

func TestEveryDescribedOperationIsServedGuardedAndShapedAsDescribed(t *testing.T) {
	a, names := startFurnished(t)
	var d description
	brokertest.Must(t, json.Unmarshal([]byte(a.get("openapi.json").body), &d))
	if len(d.Paths) < 80 {
		t.Fatalf("only %d paths are described", len(d.Paths))
	}
	untagged := a.as("it", "it")
	for template, operations := range d.Paths {
		path := regexp.MustCompile(`\{\w+\}`).ReplaceAllStringFunc(template[1:], func(variable string) string {
			if name, special := names[strings.Trim(variable, "{}")]; special {
				return url.PathEscape(name)
			}
			return "it"
		})
		path = strings.Replace(path, "it/transfers", "dead/transfers", 1) // A stream has none.
		for method, operation := range operations {
			request := strings.ToUpper(method) + " " + path
			for _, p := range operation.Parameters {
				if p.Schema.Type == "" {
					t.Errorf("%s: parameter %s has no type", request, p.Name)
				}
			}
			if operation.Tag != "anyone" {
				a.as("", "").want(401, request)
				untagged.want(401, request)
			}
			if method != "get" {
				continue
			}
			r := a.do(request + "?lengths_age=10&lengths_incr=5")
			response, described := operation.Responses[fmt.Sprint(r.status)]
			// The fixture has no connection of the stream protocol to name.
			if !described && (r.status != 404 || !strings.HasPrefix(template, "/stream/")) {
				t.Errorf("%s: %d %.200s", request, r.status, r.body)
			} else if content, isJSON := response.Content["application/json"]; isJSON {
				if err := d.check(content.Schema, r.json()); err != nil {
					t.Errorf("%s: %v", request, err)
				}
			}
		}
	}
}
