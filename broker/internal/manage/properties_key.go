package manage

import (
	"encoding/base64"
	"encoding/binary"
	"net/url"
	"strings"

	"github.com/warrenmq/warren/amqp"
)

// propertiesKey is the escaped routing key, then "~" and a hash if there are arguments.
//
// Terraform keeps these keys in its state files, so the hash is RabbitMQ's:
// Erlang's phash2 of the list of {Name, Type, Value}. That holds for text,
// booleans and small integers. Other values get a hash that is only stable.
func propertiesKey(routingKey string, arguments amqp.Table) string {
	key := strings.ReplaceAll(url.QueryEscape(routingKey), "~", "%7E")
	if len(arguments) == 0 {
		if key == "" {
			return "~"
		}
		return key
	}
	var h termHash
	for _, field := range arguments.Sorted() {
		h.word(3, tupleTerm)
		h.binary([]byte(field.Name))
		h.atom(field.Value.Kind().String())
		if n, isInteger := field.Value.Int(); isInteger && n >= 0 && n < 1<<27 {
			h.word(uint32(n), integerTerm)
		} else if field.Value.Kind() == amqp.KindBool {
			h.atom(field.Value.String())
		} else {
			h.binary(field.Value.Data())
		}
	}
	h.word(2, emptyListTerm)
	return key + "~" + base64.RawURLEncoding.EncodeToString(binary.BigEndian.AppendUint32(nil, uint32(h)))
}

// termHash is Bob Jenkins's lookup2 hash, fed one term at a time. Each type of
// term is salted with its own multiple of the golden ratio.
type termHash uint32

const (
	goldenRatio uint32 = 0x9e3779b9

	integerTerm   = 1
	emptyListTerm = 2
	atomTerm      = 3
	tupleTerm     = 9
	binaryTerm    = 13
)

func salt(term uint32) uint32 { return term * goldenRatio }

func (h *termHash) word(value, term uint32) {
	_, _, c := mix(salt(term)+value, salt(term), uint32(*h))
	*h = termHash(c)
}

// atom feeds the PJW hash of a name.
func (h *termHash) atom(name string) {
	var sum uint32
	for _, b := range []byte(name) {
		sum = sum<<4 + uint32(b)
		top := sum & 0xf0000000
		sum ^= top>>24 ^ top
	}
	h.word(sum, atomTerm)
}

func (h *termHash) binary(data []byte) {
	a, b, c, size := goldenRatio, goldenRatio, uint32(*h)+salt(binaryTerm), uint32(len(data))
	word := binary.LittleEndian.Uint32
	for ; len(data) >= 12; data = data[12:] {
		a, b, c = mix(a+word(data), b+word(data[4:]), c+word(data[8:]))
	}
	if size > 0 {
		var tail [12]byte
		copy(tail[:], data)
		_, _, c = mix(a+word(tail[:]), b+word(tail[4:]), c+size+word(tail[8:])<<8)
	}
	*h = termHash(c)
}

func mix(a, b, c uint32) (uint32, uint32, uint32) {
	for _, shift := range [...][3]uint{{13, 8, 13}, {12, 16, 5}, {3, 10, 15}} {
		a = (a - b - c) ^ c>>shift[0]
		b = (b - c - a) ^ a<<shift[1]
		c = (c - a - b) ^ b>>shift[2]
	}
	return a, b, c
}
