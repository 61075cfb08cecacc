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
		{use: "add_user USER [PASSWORD]", summary: "Create a user; a password that is left out is read from standard input", run: addUser, flags: []flag{hashed}},
		{use: "change_password USER [PASSWORD]", summary: "Change a user's password", run: changePassword},
		{use: "clear_password USER", summary: "Leave a user without a password", run: clearPassword},
		{use: "authenticate_user USER [PASSWORD]", summary: "Check a user's password", run: authenticateUser},
		{use: "delete_user USER", summary: "Delete a user and close their connections", run: deleteUser},
		{use: "set_user_tags USER [TAG...]", summary: "Replace a user's tags", run: setUserTags},
		{use: "set_permissions USER CONFIGURE WRITE READ", summary: "Set a user's permissions in a virtual host", run: setPermissions},
		{use: "set_permissions_globally USER CONFIGURE WRITE READ", summary: "Set a user's permissions in every virtual host", run: setPermissionsGlobally},
		{use: "clear_permissions USER", summary: "Shut a user out of a virtual host", run: clearPermissions},
		{use: "set_topic_permissions USER EXCHANGE WRITE READ", summary: "Restrict a user's routing keys on a topic exchange", run: setTopicPermissions},
		{use: "clear_topic_permissions USER [EXCHANGE]", summary: "Lift a user's topic permissions", run: clearTopicPermissions},
	}
}

// password takes it from standard input if it is not an argument, which other users could see.
func (c *call) password(args []string) (string, error) {
	if len(args) > 1 {
		return args[1], nil
	}
	lines := bufio.NewScanner(c.cmd.InOrStdin())
	if !lines.Scan() || lines.Text() == "" {
		return "", fail(exitData, "Password is not provided via argument or stdin")
	}
	return lines.Text(), nil
}

func addUser(c *call, args []string) error {
	password, err := c.password(args)
	if err != nil {
		return err
	}
	c.banner(`Adding user "%s" ...`, args[0])
	field := "password"
	if c.switched("pre-hashed-password") {
		field = "password_hash"
	}
	err = c.send(apiclient.Request{
		Method: http.MethodPut, Path: path("users", args[0]),
		Header: map[string]string{"If-None-Match": "*"}, Body: object{field: password, "tags": []string{}},
	}, nil)
	if err != nil && c.needUser(args[0]) == nil {
		return fail(exitOther, `User "%s" already exists`, args[0])
	}
	return err
}

func (c *call) changeUser(user string, change object) error {
	return noUser(c.do(http.MethodPatch, path("users", user), change), user)
}

func changePassword(c *call, args []string) error {
	password, err := c.password(args)
	if err != nil {
		return err
	}
	c.banner(`Changing password for user "%s" ...`, args[0])
	return c.changeUser(args[0], object{"password": password})
}

func clearPassword(c *call, args []string) error {
	c.banner(`Clearing password for user "%s" ...`, args[0])
	return c.changeUser(args[0], object{"password": ""})
}

func setUserTags(c *call, args []string) error {
	c.banner(`Setting tags for user "%s" to [%s] ...`, args[0], strings.Join(args[1:], ", "))
	return c.changeUser(args[0], object{"tags": args[1:]})
}

func authenticateUser(c *call, args []string) error {
	password, err := c.password(args)
	if err != nil {
		return err
	}
	c.banner(`Authenticating user "%s" ...`, args[0])
	if err := c.do(http.MethodPost, path("users", args[0], "authenticate"), object{"password": password}); err != nil {
		return err
	}
	return c.succeed("Success")
}

func deleteUser(c *call, args []string) error {
	c.banner(`Deleting user "%s" ...`, args[0])
	return c.remove(path("users", args[0]))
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
	return c.do(http.MethodPut, path(kind, c.vhost, user), patterns)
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
	return c.remove(path(path(kind, c.vhost), args...))
}

func clearPermissions(c *call, args []string) error {
	c.banner(`Clearing permissions for user "%s" in vhost "%s" ...`, args[0], c.vhost)
	return c.clear("permissions", args)
}

func clearTopicPermissions(c *call, args []string) error {
	c.banner(`Clearing topic permissions for user "%s" in vhost "%s" ...`, args[0], c.vhost)
	return c.clear("topic-permissions", args)
}
