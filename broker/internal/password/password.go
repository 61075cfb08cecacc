// Package password makes and checks RabbitMQ's password hashes, so that users can
// move between the two brokers:
//
//	salt: 4 bytes | hash of (salt | password)
package password

import (
	"crypto/md5"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/subtle"
	"slices"

	"github.com/warrenmq/warren/broker/internal/topology"
)

const saltBytes = 4

// Hash returns a freshly salted hash.
func Hash(algorithm, password string) []byte {
	var salt [saltBytes]byte
	_, _ = rand.Read(salt[:]) // It never fails.
	return salted(algorithm, salt[:], password)
}

// Matches reports whether password gives hash. An empty one of either never does.
func Matches(algorithm string, hash []byte, password string) bool {
	if len(hash) <= saltBytes || password == "" {
		return false
	}
	return subtle.ConstantTimeCompare(hash, salted(algorithm, hash[:saltBytes], password)) == 1
}

func salted(algorithm string, salt []byte, password string) []byte {
	h := sha256.New()
	switch algorithm {
	case topology.SHA512:
		h = sha512.New()
	case topology.MD5:
		h = md5.New()
	}
	h.Write(salt)
	h.Write([]byte(password))
	return h.Sum(slices.Clone(salt))
}

// Size returns the length of an algorithm's hashes, or 0 if it is unknown.
func Size(algorithm string) int {
	return map[string]int{
		topology.SHA256: saltBytes + sha256.Size,
		topology.SHA512: saltBytes + sha512.Size,
		topology.MD5:    saltBytes + md5.Size,
	}[algorithm]
}
