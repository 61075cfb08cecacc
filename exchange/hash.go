package exchange

import (
	"math"
	"strconv"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/internal/refusal"
)

// hashSource is what an x-consistent-hash exchange hashes; zero means the key.
type hashSource struct {
	byHeader bool
	header   string
	property amqp.Property
}

func parseHashSource(arguments amqp.Table) (hashSource, *refusal.Error) {
	header, byHeader := arguments.Get("hash-header")
	property, byProperty := arguments.Get("hash-property")
	switch {
	case byHeader && byProperty:
		return hashSource{}, refuse("hash-header and hash-property are mutually exclusive")
	case byHeader:
		name, isText := header.Text()
		if !isText {
			return hashSource{}, refuse("hash-header must be a string, not %s", header.Kind())
		}
		return hashSource{byHeader: true, header: name}, nil
	case byProperty:
		switch name, _ := property.Text(); name {
		case "message_id":
			return hashSource{property: amqp.MessageID}, nil
		case "correlation_id":
			return hashSource{property: amqp.CorrelationID}, nil
		case "timestamp":
			return hashSource{property: amqp.MessageTime}, nil
		}
		return hashSource{}, refuse("Unsupported property: %s; hash-property must be message_id, correlation_id or timestamp", property)
	}
	return hashSource{}, nil
}

func (s hashSource) hash(key string, properties *amqp.Properties) uint64 {
	switch {
	case s.byHeader:
		v, _ := properties.Headers().Get(s.header)
		if n, isInt := v.Int(); isInt {
			return mix(uint64(n)) // Clients pick the width of an integer as they please.
		}
		return hashOf(v.Data())
	case s.property == amqp.MessageTime:
		return mix(uint64(properties.Timestamp()))
	case s.property != 0:
		return hashOf(properties.Text(s.property))
	}
	return hashOf(key)
}

func parseWeight(key string) (float64, *refusal.Error) {
	weight, err := strconv.ParseInt(key, 10, 64)
	if err != nil {
		return 0, refuse("The binding key must be an integer: <<%q>>", key)
	}
	if weight < 1 {
		return 0, refuse("The binding key must be greater than 0")
	}
	return float64(weight), nil
}

// rendezvous picks the binding that draws the best lot for this hash. Unlike a
// ring of buckets it does not depend on the order of binding, and adding or
// removing a destination moves only the keys that go to or came from it.
func rendezvous(list []*bound, hash uint64) *bound {
	best, bestLot := list[0], mix(hash^list[0].salt)
	for _, b := range list[1:] {
		lot := mix(hash ^ b.salt)
		wins := lot > bestLot
		if b.weight != best.weight {
			wins = score(lot, b.weight) > score(bestLot, best.weight)
		} else if lot == bestLot {
			wins = compareDestinations(b.Destination, best.Destination) < 0
		}
		if wins {
			best, bestLot = b, lot
		}
	}
	return best
}

// score turns a uniform lot into one that wins in proportion to weight.
func score(lot uint64, weight float64) float64 {
	return math.Log((float64(lot>>12)+0.5)/(1<<52)) / weight
}

// hashOf is FNV-1a, mixed. It decides which queue holds which keys, so it must
// give the same result in every release.
func hashOf[T string | []byte](data T) uint64 {
	h := uint64(14695981039346656037)
	for i := range len(data) {
		h = (h ^ uint64(data[i])) * 1099511628211
	}
	return mix(h)
}

// mix is the finaliser of SplitMix64: each input bit affects every output bit.
func mix(h uint64) uint64 {
	h = (h ^ h>>30) * 0xbf58476d1ce4e5b9
	h = (h ^ h>>27) * 0x94d049bb133111eb
	return h ^ h>>31
}
