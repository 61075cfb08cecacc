package mgmt_test

import (
	"errors"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/localapi"
	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/test/brokertest"
)

func TestOnlyTheRightPasswordGetsIn(t *testing.T) {
	a := start(t)
	anonymous := a.as("", "").want(401, "GET health/checks/alarms")
	equal(t, []string{anonymous.body, anonymous.header.Get("WWW-Authenticate")}, []string{"", `Basic realm="RabbitMQ Management"`})
	equal(t, a.as("", "").with("X-Requested-With", "fetch").want(401, "GET overview").header.Get("WWW-Authenticate"), "")
	wrong := a.as("guest", "secret-guess").want(401, "GET overview").has("", `{"error":"not_authorized","reason":"Not_Authorized"}`)
	equal(t, wrong.header.Get("WWW-Authenticate"), "")
	equal(t, strings.Contains(a.Log(), "secret-guess"), false)

	ann := a.addUser("ann", "management")
	a.want(204, "PATCH users/ann", `{"tags":"monitoring"}`)
	ann.get("nodes")
	a.want(204, "POST users/ann/authenticate", `{"password":"ann"}`)
	a.with("If-None-Match", "*").want(400, "PUT users/ann", `{"tags":""}`).says("already exists")
	a.want(204, "PUT users/ann", `{"tags":"monitoring","password_hash":`+a.get("auth/hash_password/new").at("ok")+`}`)
	a.as("ann", "new").get("whoami")
	a.want(204, "PUT users/ann", `{"tags":"monitoring"}`)
	a.get("users/ann").has("password_hash", `""`)
	a.as("ann", "").want(401, "GET whoami")
	a.want(204, "POST users/bulk-delete", `{"users":["ann","absent"]}`)
	a.get("users").has("*.name", `["guest"]`)
}

func TestTagsDecideWhatAUserMaySeeAndDo(t *testing.T) {
	a := start(t)
	a.want(201, "PUT vhosts/own")
	a.want(201, "PUT queues/own/visible")
	a.Declare("hidden")
	a.PublishConfirmed("hidden", "m")
	conn := must(amqp.Dial(a.URL() + "own"))(t)
	must(conn.Channel())(t)
	guests := url.PathEscape(conn.LocalAddr().String() + " -> " + conn.RemoteAddr().String())
	users := []*api{a.addUser("none", "custom", "own")}
	for _, tag := range []string{"management", "policymaker", "monitoring", "administrator"} {
		users = append(users, a.addUser(tag, tag, "own"))
	}
	const policy = `{"pattern":"x","definition":{"max-length":1}}`
	// Each letter says whether that user is let in: none, management, policymaker, monitoring, administrator.
	for _, c := range []struct{ allowed, request, body string }{
		{"nyyyy", "GET whoami", ""},
		{"nyyyy", "GET health/checks/alarms", ""},
		{"nyyyy", "GET queues/own", ""},
		{"nyyyy", "PUT queues/own/made", ""},
		{"nnnny", "GET queues/%2F/hidden", ""},
		{"nnnny", "GET policies/%2F", ""},
		{"nnnnn", "POST queues/%2F/hidden/get", peekAll},
		{"nnnnn", "DELETE queues/%2F/hidden", ""},
		{"nnnyy", "GET nodes", ""},
		{"nnnyy", "GET connections/" + guests, ""},
		{"nnnyy", "GET channels/" + guests + "%20(1)", ""},
		{"nnnyy", "GET connections/username/guest", ""},
		{"nnyny", "PUT policies/own/p", policy},
		{"nnnny", "PUT policies/%2F/p", policy},
		{"nnyny", "PUT parameters/tool/own/p", `{"value":1}`},
		{"nnnny", "PUT parameters/vhost-limits/own/limits", `{"value":{"max-queues":100}}`},
		{"nnnny", "PUT operator-policies/own/p", policy},
		{"nnnny", "DELETE parameters/operator_policy/own/p", ""},
		{"nnnny", "PUT vhost-limits/own/max-queues", `{"value":100}`},
		{"nnnny", "GET users", ""},
		{"nnnny", "GET vhosts/own", ""},
		{"nnnny", "GET definitions", ""},
		{"nnnny", "GET debug/pprof/goroutine", ""},
	} {
		for i, user := range users {
			r := user.do(c.request, c.body)
			if allowed := c.allowed[i] == 'y'; allowed && r.status >= 300 || !allowed && r.status != 401 {
				t.Errorf("%s as %s: %d %.200s", c.request, user.user, r.status, r.body)
			}
		}
	}
	manager, watcher := users[1], users[3]
	manager.get("vhosts").has("*.name", `["own"]`)
	manager.get("connections").has("", "[]")
	manager.get("overview").has("queue_totals.messages", "0", "message_stats.publish", "0", "object_totals.queues", "2", "object_totals.connections", "1", "listeners", "[]")
	watcher.get("vhosts").has("*.name", `["/","own"]`, "*.messages", "[1,0]")
	watcher.get("queues").has("*.name", `["made","visible"]`)
	watcher.get("overview").has("queue_totals.messages", "1")
	watcher.want(401, "DELETE connections/"+guests)
	watcher.want(401, "DELETE connections/username/guest")

	own := must(amqp.Dial(strings.Replace(a.URL(), "guest:guest", "management:management", 1) + "own"))(t)
	closed := own.NotifyClose(make(chan *amqp.Error, 1))
	manager.get("connections").has("*.user", `["management"]`)
	manager.want(204, "DELETE connections/username/management")
	equal(t, brokertest.Receive(t, closed).Code, 320)
	a.WantMessages("hidden", "m")
}

func TestPermissionPatternsBindAdministratorsToo(t *testing.T) {
	a := start(t)
	a.Declare("closed")
	a.Declare("log", brokertest.Stream())
	a.want(204, "PUT permissions/%2F/guest", `{"configure":"^open","write":"^open","read":"^open"}`)
	a.want(201, "PUT queues/%2F/open")
	a.want(401, "PUT queues/%2F/other")
	a.want(401, "DELETE queues/%2F/closed")
	a.want(401, "DELETE queues/%2F/closed/contents")
	a.want(401, "POST bindings/%2F/e/amq.direct/q/open")
	a.want(401, "PUT queues/%2F/log/groups/g", `{"offset":0}`)
	a.want(400, "POST queues/%2F/closed/get", peekAll).says("ACCESS_REFUSED")
	a.want(400, "POST exchanges/%2F/amq.default/publish", publishing("open", "m")).says("ACCESS_REFUSED")
}

// logIn returns the API as a browser that has signed in sees it, and the CSRF token.
func (a *api) logIn() (*api, string) {
	a.t.Helper()
	browser := a.as("", "")
	r := browser.want(200, "POST session", `{"username":"`+a.user+`","password":"`+a.password+`"}`)
	cookie := must(http.ParseSetCookie(r.header.Get("Set-Cookie")))(a.t)
	if !cookie.HttpOnly || cookie.SameSite != http.SameSiteStrictMode {
		a.t.Fatalf("cookie: %v", cookie)
	}
	return browser.with("Cookie", cookie.Name+"="+cookie.Value), strings.Trim(r.at("csrf_token"), `"`)
}

// The addresses here are only text in headers: nothing connects to them.
func TestProxyOnThisMachineDoesNotMakeItsClientsLocal(t *testing.T) {
	a := start(t)
	browser, _ := a.logIn()
	ann := a.addUser("ann", "management")
	for header, clients := range map[string][2]string{
		"X-Forwarded-For": {"127.0.0.1, ::1", "127.0.0.1, 192.0.2.1"},
		"X-Real-Ip":       {"127.0.0.1:4000", "10.0.0.1"},
		"Forwarded":       {`for="[::1]:4000";proto=http`, "proto=http;For=unknown"},
	} {
		a.with(header, clients[0]).get("whoami")
		browser.with(header, clients[0]).get("whoami")
		a.with(header, clients[1]).want(401, "GET whoami")
		browser.with(header, clients[1]).want(401, "GET whoami")
		ann.with(header, clients[1]).get("whoami")
	}
}

func TestChangesFromABrowserNeedTheSignInsTokenAndItsOrigin(t *testing.T) {
	a := start(t)
	a.as("", "").want(401, "POST session", `{"username":"guest","password":"wrong"}`)
	a.addUser("app", "")
	a.as("", "").want(401, "POST session", `{"username":"app","password":"app"}`).says("Not management user")

	browser, token := a.logIn()
	browser.get("session").has("name", `"guest"`, "csrf_token", `"`+token+`"`)
	browser.want(401, "PUT queues/%2F/q").says("X-CSRF-Token")
	_, otherToken := a.logIn()
	browser.with("X-CSRF-Token", otherToken).want(401, "PUT queues/%2F/q")
	browser = browser.with("X-CSRF-Token", token)
	browser.with("Sec-Fetch-Site", "cross-site").want(401, "PUT queues/%2F/q").says("another origin")
	a.with("Origin", "http://elsewhere.invalid").want(401, "PUT queues/%2F/q").says("another origin")
	browser.with("Sec-Fetch-Site", "same-origin").want(201, "PUT queues/%2F/q")
	browser.want(204, "DELETE session")
	browser.want(401, "GET session")
}

func TestASignInEndsWithItsTimeItsPasswordOrItsTags(t *testing.T) {
	a := start(t)
	for name, end := range map[string]func(){
		"expired":  func() { a.Clock.Advance(8 * time.Hour) },
		"changed":  func() { a.want(204, "PATCH users/changed", `{"password":"new"}`) },
		"untagged": func() { a.want(204, "PATCH users/untagged", `{"tags":[]}`) },
		"deleted":  func() { a.want(204, "DELETE users/deleted") },
		"crowded": func() {
			a.Clock.Advance(time.Second)
			for range 100 {
				a.as("crowded", "crowded").logIn()
			}
		},
	} {
		browser, _ := a.addUser(name, "management").logIn()
		browser.get("overview")
		end()
		browser.want(401, "GET overview")
	}
}

func TestReadingTheDataDirectoryIsEnoughEvenWithHTTPOff(t *testing.T) {
	// Too long for a socket's path, so that the socket has to go elsewhere.
	deep := filepath.Join(t.TempDir(), strings.Repeat("d", 120))
	for _, dataDir := range []string{must(os.MkdirTemp("", "w"))(t), deep} { //nolint:usetesting // t.TempDir is itself nearly too long.
		t.Cleanup(func() { brokertest.Must(t, os.RemoveAll(dataDir)) })
		a := start(t, brokertest.With(func(s *settings.Settings) { s.DataDir, s.HTTP = dataDir, settings.Listeners{} }))
		equal(t, a.base, "")
		local := a.as("", "")
		local.base, local.client = localapi.BaseURL, must(localapi.Client(dataDir))(t)
		local.want(204, "DELETE users/guest")
		local.want(201, "PUT vhosts/v")
		local.want(201, "PUT queues/v/q")
		local.get("permissions").has("", "[]")

		file := filepath.Join(dataDir, "admin.json")
		equal(t, must(os.Stat(file))(t).Mode().Perm(), 0o600)
		wrong := strings.Replace(string(must(os.ReadFile(file))(t)), `"token":"`, `"token":"x`, 1)
		brokertest.Must(t, os.WriteFile(file, []byte(wrong), 0o600))
		local.client = must(localapi.Client(dataDir))(t)
		local.want(401, "GET overview")

		brokertest.Must(t, a.server.Close())
		_, err := localapi.Client(dataDir)
		equal(t, errors.Is(err, localapi.ErrNotRunning), true)
	}
}
