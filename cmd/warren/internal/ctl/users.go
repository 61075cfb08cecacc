package ctl

import (
	"bufio"
	"net/http"
	"strings"

	"github.com/warrenmq/warren/cmd/warren/internal/apiclient"
)

func userCommands() []command {
	hashed := flag{"pre-hashed-password", "", "the password is a salted hash in base64"}
	return []command{
		{use: "add_user USER [PASSWORD]", summary: "Create a user; a password that is left out is read from standard input", run: withPassword(addUser), flags: []flag{hashed}},
		{use: "change_password USER [PASSWORD]", summary: "Change a user's password", run: withPassword(changePassword)},
		{use: "clear_password USER", summary: "Leave a user without a password", run: clearPassword},
		{use: "authenticate_user USER [PASSWORD]", summary: "Check a user's password", run: withPassword(authenticateUser)},
		{use: "delete_user USER", summary: "Delete a user and close their connections", run: deleteUser},
		{use: "set_user_tags USER [TAG...]", summary: "Replace a user's tags", run: setUserTags},
		{use: "set_permissions USER CONFIGURE WRITE READ", summary: "Set a user's permissions in a virtual host", run: setPermissions},
		{use: "set_permissions_globally USER CONFIGURE WRITE READ", summary: "Set a user's permissions in every virtual host", run: setPermissionsGlobally},
		{use: "clear_permissions USER", summary: "Shut a user out of a virtual host", run: clearPermissions},
		{use: "set_topic_permissions USER EXCHANGE WRITE READ", summary: "Restrict a user's routing keys on a topic exchange", run: setTopicPermissions},
		{use: "clear_topic_permissions USER [EXCHANGE]", summary: "Lift a user's topic permissions", run: clearTopicPermissions},
	}
}

// withPassword reads the password from standard input unless it is an argument, which
// other users could see.
func withPassword(run func(c *call, user, password string) error) func(*call, []string) error {
	return func(c *call, args []string) error {
		if len(args) > 1 {
			return run(c, args[0], args[1])
		}
		lines := bufio.NewScanner(c.cmd.InOrStdin())
		if !lines.Scan() || lines.Text() == "" {
			return fail(exitData, "Password is not provided via argument or stdin")
		}
		return run(c, args[0], lines.Text())
	}
}

func addUser(c *call, user, password string) error {
	c.banner(`Adding user "%s" ...`, user)
	field := "password"
	if c.switched("pre-hashed-password") {
		field = "password_hash"
	}
	onlyIfNew := apiclient.Header{Name: "If-None-Match", Value: "*"}
	err := c.send(http.MethodPut, apiclient.Path("users", user), object{field: password, "tags": []string{}}, nil, onlyIfNew)
	if err != nil && c.needUser(user) == nil {
		return fail(exitOther, `User "%s" already exists`, user)
	}
	return err
}

func (c *call) changeUser(user string, change object) error {
	return noUser(c.do(http.MethodPatch, apiclient.Path("users", user), change), user)
}

func changePassword(c *call, user, password string) error {
	c.banner(`Changing password for user "%s" ...`, user)
	return c.changeUser(user, object{"password": password})
}

func clearPassword(c *call, args []string) error {
	c.banner(`Clearing password for user "%s" ...`, args[0])
	return c.changeUser(args[0], object{"password": ""})
}

func setUserTags(c *call, args []string) error {
	c.banner(`Setting tags for user "%s" to [%s] ...`, args[0], strings.Join(args[1:], ", "))
	return c.changeUser(args[0], object{"tags": args[1:]})
}

func authenticateUser(c *call, user, password string) error {
	c.banner(`Authenticating user "%s" ...`, user)
	if err := c.do(http.MethodPost, apiclient.Path("users", user, "authenticate"), object{"password": password}); err != nil {
		return err
	}
	return c.succeed("Success")
}

func deleteUser(c *call, args []string) error {
	c.banner(`Deleting user "%s" ...`, args[0])
	return c.remove(apiclient.Path("users", args[0]))
}

func (c *call) needUserAndVHost(user string) error {
	if err := c.needUser(user); err != nil {
		return err
	}
	return c.needVHost()
}

func (c *call) permit(kind, user string, patterns object) error {
	if err := c.needUserAndVHost(user); err != nil {
		return err
	}
	return c.do(http.MethodPut, apiclient.Path(kind, c.vhost, user), patterns)
}

func setPermissions(c *call, args []string) error {
	c.banner(`Setting permissions for user "%s" in vhost "%s" ...`, args[0], c.vhost)
	return c.permit("permissions", args[0], object{"configure": args[1], "write": args[2], "read": args[3]})
}

func setPermissionsGlobally(c *call, args []string) error {
	var vhosts []struct{ Name string }
	if err := c.get("vhosts?columns=name", &vhosts); err != nil {
		return err
	}
	c.banner(`Setting permissions for user "%s" in all virtual hosts ...`, args[0])
	c.quiet = true
	for _, v := range vhosts {
		c.vhost = v.Name
		if err := setPermissions(c, args); err != nil {
			return err
		}
	}
	return nil
}

func setTopicPermissions(c *call, args []string) error {
	c.banner(`Setting topic permissions on "%s" for user "%s" in vhost "%s" ...`, args[1], args[0], c.vhost)
	return c.permit("topic-permissions", args[0], object{"exchange": args[1], "write": args[2], "read": args[3]})
}

func (c *call) clear(kind string, args []string) error {
	if err := c.needUserAndVHost(args[0]); err != nil {
		return err
	}
	return c.remove(apiclient.Path(apiclient.Path(kind, c.vhost), args...))
}

func clearPermissions(c *call, args []string) error {
	c.banner(`Clearing permissions for user "%s" in vhost "%s" ...`, args[0], c.vhost)
	return c.clear("permissions", args)
}

func clearTopicPermissions(c *call, args []string) error {
	c.banner(`Clearing topic permissions for user "%s" in vhost "%s" ...`, args[0], c.vhost)
	return c.clear("topic-permissions", args)
}
