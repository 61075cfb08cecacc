package mgmt

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/internal/settings"
)

const (
	signInLifetime    = 8 * time.Hour
	maxSignInsPerUser = 100
	loginBodyLimit    = 8 << 10
	csrfHeader        = "X-CSRF-Token"
)

func signInRoutes() []route {
	return []route{
		post("session", anyone, openSignIn, "Log in, and get a session cookie").reads(credentials{}).returns(identity{}).asLight(),
		get("session", management, whoami, "Show the caller, with the session's CSRF token").returns(identity{}),
		remove("session", management, closeSignIn, "Log out"),
		get("whoami", management, whoami, "Show the caller").returns(identity{}),
	}
}

type credentials struct {
	Username *string `json:"username"`
	Password *string `json:"password"`
}

type identity struct {
	Name     string   `json:"name"`
	Tags     []string `json:"tags"`
	Internal bool     `json:"is_internal_user"`
	// CSRFToken goes into X-CSRF-Token on every change made with the cookie.
	CSRFToken string `json:"csrf_token,omitempty"`
}

func whoami(c *call) (any, error) {
	who := identity{Name: c.user.Name, Tags: c.user.Tags, Internal: true}
	if c.signIn != nil {
		who.CSRFToken = c.signIn.csrfToken
	}
	return who, nil
}

func openSignIn(c *call) (any, error) {
	given, err := decodeUpTo[credentials](c, loginBodyLimit)
	if err != nil {
		return nil, err
	}
	if err := c.login(*given.Username, *given.Password); err != nil {
		return nil, err
	}
	if err := c.require(management); err != nil {
		return nil, err
	}
	c.signIn = c.signIns.open(c.user, c.settings.Access.AllowedOrigin(*given.Username, *given.Password))
	http.SetCookie(c.w, c.cookie(c.signIn.id, int(signInLifetime.Seconds())))
	return whoami(c)
}

func closeSignIn(c *call) (any, error) {
	if c.signIn != nil {
		c.signIns.close(c.signIn)
	}
	http.SetCookie(c.w, c.cookie("", -1))
	return done(nil)
}

func (c *call) cookie(value string, maxAge int) *http.Cookie {
	// Cookies are not kept apart by port, so nodes on one host need their own names.
	node := sha256.Sum256([]byte(c.service.NodeName()))
	return &http.Cookie{
		Name: fmt.Sprintf("warren_session_%x", node[:4]), Value: value, MaxAge: maxAge, Path: c.prefix() + "/",
		HttpOnly: true, SameSite: http.SameSiteStrictMode,
		Secure: c.r.TLS != nil || c.r.Header.Get("X-Forwarded-Proto") == "https",
	}
}

// resumeSignIn identifies the caller by cookie. Tags are read afresh, a changed password
// ends the sign-in, and the cookie works only from where the password would.
func (c *call) resumeSignIn() error {
	cookie, err := c.r.Cookie(c.cookie("", 0).Name)
	if err != nil {
		return errNoCredentials
	}
	s := c.signIns.find(cookie.Value)
	if s == nil || !s.allowed.Includes(c.remote(s.allowed).Addr()) {
		return errNoCredentials
	}
	user, err := c.service.User(s.user)
	if err != nil || !bytes.Equal(user.PasswordHash, s.passwordHash) {
		c.signIns.close(s)
		return errNoCredentials
	}
	reading := c.r.Method == http.MethodGet || c.r.Method == http.MethodHead
	if !reading && subtle.ConstantTimeCompare([]byte(c.r.Header.Get(csrfHeader)), []byte(s.csrfToken)) != 1 {
		return notAuthorised("The " + csrfHeader + " header is missing or wrong")
	}
	c.user, c.signIn = user, s
	return nil
}

// signIn is a browser's login on this node. It never changes.
type signIn struct {
	id, csrfToken, user string
	passwordHash        []byte
	allowed             settings.Origin
	expires             time.Time
}

type signIns struct {
	clock clock.Clock
	mu    sync.Mutex
	byID  map[string]*signIn
}

// open also forgets expired sign-ins, and the user's oldest if there are too many.
func (t *signIns) open(user admin.User, allowed settings.Origin) *signIn {
	t.mu.Lock()
	defer t.mu.Unlock()
	now := t.clock.Now()
	var oldest *signIn
	count := 0
	for id, s := range t.byID {
		if !now.Before(s.expires) {
			delete(t.byID, id)
		} else if s.user == user.Name {
			if count++; oldest == nil || s.expires.Before(oldest.expires) {
				oldest = s
			}
		}
	}
	if count >= maxSignInsPerUser {
		delete(t.byID, oldest.id)
	}
	s := &signIn{id: rand.Text(), csrfToken: rand.Text(), user: user.Name, passwordHash: user.PasswordHash, allowed: allowed, expires: now.Add(signInLifetime)}
	t.byID[s.id] = s
	return s
}

func (t *signIns) find(id string) *signIn {
	t.mu.Lock()
	defer t.mu.Unlock()
	if s := t.byID[id]; s != nil && t.clock.Now().Before(s.expires) {
		return s
	}
	return nil
}

func (t *signIns) close(s *signIn) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.byID, s.id)
}
