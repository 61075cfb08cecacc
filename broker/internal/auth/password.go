package auth

import (
	"crypto/md5"
	"crypto/rand"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/subtle"
	"slices"

	"github.com/warrenmq/warren/broker/internal/topology"
)

// Password hashes are RabbitMQ's, so that users can move between the two brokers:
//
//	salt: 4 bytes | hash of (salt | password)
const saltBytes = 4

// HashPassword returns a freshly salted hash.
func HashPassword(algorithm, password string) []byte {
	var salt [saltBytes]byte
	_, _ = rand.Read(salt[:]) // It never fails.
	return salted(algorithm, salt[:], password)
}

// PasswordMatches reports whether password is the user's. An empty password never
// is, and a user without a hash has none.
func PasswordMatches(u *topology.User, password string) bool {
	if len(u.PasswordHash) <= saltBytes || password == "" {
		return false
	}
	return subtle.ConstantTimeCompare(u.PasswordHash, salted(u.Algorithm, u.PasswordHash[:saltBytes], password)) == 1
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

// HashSize returns the length of an algorithm's hashes, or 0 if it is unknown.
func HashSize(algorithm string) int {
	return map[string]int{
		topology.SHA256: saltBytes + sha256.Size,
		topology.SHA512: saltBytes + sha512.Size,
		topology.MD5:    saltBytes + md5.Size,
	}[algorithm]
}
