package mgmt

import (
	"math"
	"strconv"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/admin"
)

// frameOverhead is what a content header frame needs beside the properties.
const frameOverhead = 20

var textProperties = map[string]amqp.Property{
	"content_type": amqp.ContentType, "content_encoding": amqp.ContentEncoding, "correlation_id": amqp.CorrelationID,
	"reply_to": amqp.ReplyTo, "expiration": amqp.Expiration, "message_id": amqp.MessageID, "type": amqp.MessageType,
	"user_id": amqp.UserID, "app_id": amqp.AppID, "cluster_id": amqp.ClusterID,
}

// encodeProperties refuses what no consumer could be sent in one frame.
// Unknown names are ignored.
func encodeProperties(given amqp.Table, frameMax int) (encoded amqp.Properties, err error) {
	var edit amqp.Edit
	numbers := map[string]amqp.Setting{
		"delivery_mode": {Property: amqp.DeliveryMode, Number: math.MaxUint8},
		"priority":      {Property: amqp.Priority, Number: math.MaxUint8},
		"timestamp":     {Property: amqp.MessageTime, Number: math.MaxInt64},
	}
	for _, field := range given {
		if field.Value.Kind() == amqp.KindVoid {
			continue
		}
		text, isText := field.Value.Text()
		if n, isNumber := field.Value.Int(); isNumber {
			text, isText = strconv.FormatInt(n, 10), true
		}
		if property, known := textProperties[field.Name]; known {
			if !isText || len(text) > amqp.MaxShortString {
				return encoded, badRequest("property %s must be text of at most %d bytes", field.Name, amqp.MaxShortString)
			}
			edit.Set = append(edit.Set, amqp.Setting{Property: property, Text: text})
		} else if largest, known := numbers[field.Name]; known {
			n, err := strconv.ParseInt(text, 10, 64)
			if err != nil || n < 0 || n > largest.Number {
				return encoded, badRequest("property %s must be a number from 0 to %d", field.Name, largest.Number)
			}
			edit.Set = append(edit.Set, amqp.Setting{Property: largest.Property, Number: n})
		} else if field.Name == "headers" {
			headers, isTable := field.Value.Table()
			if !isTable && !field.Value.Equal(amqp.Array()) {
				return encoded, badRequest("property headers must be an object")
			}
			edit.SetHeaders = append(amqp.Table{}, headers...)
		}
	}
	raw := encoded.AppendEdited(nil, edit)
	if frameMax > 0 && len(raw) > frameMax-frameOverhead {
		return encoded, badRequest("the properties take %d bytes, which is more than one frame of %d holds", len(raw), frameMax)
	}
	if err := encoded.Parse(raw); err != nil {
		return encoded, badRequest("properties: %v", err)
	}
	return encoded, nil
}

func showProperties(p *amqp.Properties) admin.Object {
	shown := admin.Object{}
	for name, property := range textProperties {
		if p.Has(property) {
			shown[name] = string(p.Text(property))
		}
	}
	if p.Has(amqp.DeliveryMode) {
		shown["delivery_mode"] = p.DeliveryMode()
	}
	if p.Has(amqp.Priority) {
		shown["priority"] = p.Priority()
	}
	if p.Has(amqp.MessageTime) {
		shown["timestamp"] = p.Timestamp()
	}
	if p.Has(amqp.Headers) {
		headers, _ := amqp.DecodeTable(p.Headers()) // Checked when the message was published.
		shown["headers"] = admin.ObjectOf(headers)
	}
	return shown
}
