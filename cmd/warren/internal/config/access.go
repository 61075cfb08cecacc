package config

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/warrenmq/warren/internal/settings"
)

// signInMinutes is how long a sign-in to the UI lasts.
const signInMinutes = 480

func (l *loader) accessKeys() []key {
	first := &l.FirstBoot
	permission := func(to *string) setter {
		return func(value string) error { l.permissions++; return l.literal(to)(value) }
	}
	internalOnly := refuse("it has only its own user database", "internal", "rabbit_auth_backend_internal")
	anonymous := func(value string) error {
		l.noAnonymous = l.noAnonymous || value == "none"
		return refuse("an anonymous login is always guest with the password guest", "guest", "none")(value)
	}
	return []key{
		{"default_user", l.literal(&first.User)},
		{"default_pass", l.literal(&first.Password)},
		{"default_vhost", l.literal(&first.Vhost)},
		{"default_user_tags.*", l.setTag},
		{"default_permissions.configure", permission(&first.Configure)},
		{"default_permissions.write", permission(&first.Write)},
		{"default_permissions.read", permission(&first.Read)},

		{"allow_guest_from_private_networks", boolean(&l.Access.PrivateGuest)},
		{"loopback_users", func(value string) error {
			l.Access.LoopbackUsers, l.guestPlaced = nil, true
			return oneOf(new(string), "none")(value)
		}},
		{"loopback_users.**", l.setLoopbackUser},
		{"auth_mechanisms.*", func(value string) error {
			l.mechanisms = append(l.mechanisms, value)
			return oneOf(new(string), "PLAIN", "AMQPLAIN", "EXTERNAL", "ANONYMOUS")(value)
		}},
		{"anonymous_login_user", anonymous},
		{"anonymous_login_pass", anonymous},
		{"ssl_cert_login_from", oneOf(&l.Access.CertificateLogin, settings.DistinguishedName, settings.CommonName, settings.SubjectAlternativeName)},
		{"ssl_cert_login_san_type", refuse("it takes the first DNS name", "dns")},
		{"ssl_cert_login_san_index", refuse("it takes the first DNS name", "0")},

		{"auth_backends.**", internalOnly},
		{"http_dispatch.auth_backends.**", internalOnly},
		{"password_hashing_module", refuse("it hashes new passwords with SHA-256", "rabbit_password_hashing_sha256")},
		{"credential_validator.**", refuse("it has no rules for passwords", "rabbit_credential_validator_accept_everything")},
		{"trust_store.**", refuse("it checks client certificates only against ssl_options.cacertfile")},
		{"proxy_protocol", refuse("it does not speak the PROXY protocol", "false")},
		{"ssl_allow_poodle_attack", refuse("it speaks TLS 1.2 and 1.3 only", "false")},
		{"management.disable_basic_auth", refuse("the API takes passwords only", "false")},
		{"management.oauth_enabled", refuse("it has no OAuth", "false")},
		{"management.restrictions.**", refuse("administrators may use the whole API", "false")},
		{"management.hsts.policy", refuse("it sends no Strict-Transport-Security header")},
		{"management.login_session_timeout", func(value string) error {
			if minutes, err := strconv.Atoi(value); err == nil && minutes >= signInMinutes {
				return ignored("a login to the UI lasts 8 hours")
			}
			return refuse("a login to the UI lasts 8 hours")(value)
		}},
		{"prometheus.authentication.enabled", refuse("the metrics listener asks for no password; use prometheus.ssl.verify", "false")},
	}
}

func (l *loader) setTag(value string) error {
	if l.tags == nil {
		l.tags = map[string]bool{}
	}
	var on bool
	err := boolean(&on)(value)
	l.tags[strings.TrimPrefix(l.at.key, "default_user_tags.")] = on
	return err
}

func (l *loader) setLoopbackUser(value string) error {
	var restricted bool
	err := boolean(&restricted)(value)
	user := strings.ReplaceAll(strings.TrimPrefix(l.at.key, "loopback_users."), `\.`, ".")
	l.Access.LoopbackUsers = slices.DeleteFunc(l.Access.LoopbackUsers, func(name string) bool { return name == user })
	l.guestPlaced = l.guestPlaced || user == settings.Guest
	if restricted {
		l.Access.LoopbackUsers = append(l.Access.LoopbackUsers, user)
	}
	return err
}

func (l *loader) settleAccess() {
	// The image's file is read after the user's, and must not undo what that says of guest.
	if l.Access.PrivateGuest = l.Access.PrivateGuest && !l.guestPlaced; l.Access.PrivateGuest {
		l.Access.LoopbackUsers = slices.DeleteFunc(l.Access.LoopbackUsers, func(name string) bool { return name == settings.Guest })
	}
	if l.tags != nil {
		l.FirstBoot.Tags = slices.DeleteFunc(slices.Sorted(maps.Keys(l.tags)), func(tag string) bool { return !l.tags[tag] })
	}
	if l.permissions != 0 && l.permissions != 3 {
		l.fail("default_permissions", errors.New("give all of configure, write and read, or none"))
	}
	if l.mechanisms != nil {
		l.Access.Mechanisms = l.mechanisms
	}
	if l.noAnonymous {
		l.Access.Mechanisms = slices.DeleteFunc(l.Access.Mechanisms, func(name string) bool { return name == "ANONYMOUS" })
	}
	if slices.Contains(l.Access.Mechanisms, "EXTERNAL") && !l.TLS.VerifyPeer {
		l.warn("auth_mechanisms: nobody can log in with EXTERNAL without ssl_options.verify = verify_peer")
	}
}
