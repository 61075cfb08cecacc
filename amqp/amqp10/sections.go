package amqp10

import "errors"

var (
	errNotSection = errors.New("not an AMQP 1.0 message")
	errMalformed  = errors.New("a section of the AMQP 1.0 message is malformed")
)

// sections are the parts of an encoded message that have a place in 0-9-1.
type sections struct {
	header, annotations, properties, application value

	body     []byte // The body's sections, encoded.
	data     []byte // The content of the last data section.
	dataOnly bool
	count    int // Of the body's sections.
}

func (s *sections) parse(b []byte) error {
	*s = sections{dataOnly: true}
	var fromBody []byte
	for len(b) > 0 {
		kind, v, rest, err := cutSection(b)
		if err != nil {
			return err
		}
		switch kind {
		case sectionHeader:
			s.header = v
		case sectionAnnotations:
			s.annotations = v
		case sectionProperties:
			s.properties = v
		case sectionApplicationProperties:
			s.application = v
		case sectionData, sectionSequence, sectionValue:
			if s.count++; s.count == 1 {
				fromBody = b
			}
			s.body = fromBody[:len(fromBody)-len(rest)]
			s.data, s.dataOnly = v.data, s.dataOnly && kind == sectionData
		}
		b = rest
	}
	return nil
}

func cutSection(b []byte) (kind uint64, v value, rest []byte, err error) {
	if len(b) < 2 || b[0] != typeDescribed {
		return 0, v, nil, errNotSection
	}
	descriptor, rest, _ := cutData(b[1], b[2:])
	if descriptor.isUlong() {
		kind = descriptor.number()
	} else {
		kind = sectionNamed(descriptor.data)
	}
	v, rest, ok := cut(rest)
	switch kind {
	case sectionHeader, sectionProperties:
		ok = ok && (v.isList() || !v.present())
	case sectionDeliveryAnnotations, sectionAnnotations, sectionApplicationProperties, sectionFooter:
		ok = ok && (v.isMap() || !v.present())
	case sectionData:
		ok = ok && (v.isBytes() || !v.present())
	case sectionSequence, sectionValue:
	default:
		return 0, v, nil, errNotSection
	}
	if !ok {
		return 0, v, nil, errMalformed
	}
	return kind, v, rest, nil
}

func sectionNamed(symbol []byte) uint64 {
	for i, name := range [...]string{
		"amqp:header:list", "amqp:delivery-annotations:map", "amqp:message-annotations:map", "amqp:properties:list",
		"amqp:application-properties:map", "amqp:data:binary", "amqp:amqp-sequence:list", "amqp:amqp-value:*", "amqp:footer:map",
	} {
		if string(symbol) == name {
			return sectionHeader + uint64(i)
		}
	}
	return 0
}

// appendData joins the contents of the data sections.
func (s *sections) appendData(b []byte) []byte {
	for kind, v, rest, err := cutSection(s.body); err == nil; kind, v, rest, err = cutSection(rest) {
		if kind == sectionData {
			b = append(b, v.data...)
		}
	}
	return b
}

// readFields fills fields from a list, which may be absent, shorter or longer.
func readFields(list value, fields []value) error {
	if !list.present() {
		return nil
	}
	it := list.items()
	for i := range fields {
		fields[i], _ = it.next()
	}
	if it.broken {
		return errMalformed
	}
	return nil
}
