package mgmt

import (
	"encoding/base64"

	"github.com/warrenmq/warren/broker/admin"
)

func userRoutes() []route {
	return []route{
		getPages("users", administrator, findUsers, "List users"),
		getList("users/without-permissions", administrator, findIdleUsers, "List users who have no virtual host"),
		postJSON("users/bulk-delete", administrator, deleteUsers, "Delete several users"),
		get("users/{user}", administrator, showUser, "Show a user").returns(admin.User{}),
		put("users/{user}", administrator, using(readUserChange, putUser), "Create or replace a user").reads(userBody{}),
		newRoute("PATCH", "users/{user}", administrator, using(readUserChange, patchUser), "Change a user's password or tags, and keep the rest", 204).reads(userBody{}),
		remove("users/{user}", administrator, deleteUser, "Delete a user, closing their connections"),
		postJSON("users/{user}/authenticate", administrator, authenticateUser, "Check a user's password"),
		get("auth/hash_password/{password}", administrator, hashPassword, "Hash a password").returns(hashed{}),
	}
}

func findUsers(c *call) ([]admin.User, error) { return c.service.Users(), nil }

func findIdleUsers(c *call) ([]admin.User, error) {
	permitted := map[string]bool{}
	for _, p := range c.service.Permissions(admin.Everywhere()) {
		permitted[p.User] = true
	}
	return filter(c.service.Users(), func(u admin.User) bool { return !permitted[u.Name] }), nil
}

func showUser(c *call) (any, error) { return c.service.User(c.param("user")) }

// checkUser refuses a path whose {user} does not exist.
func (c *call) checkUser() (err error) {
	if name, named := c.lookup("user"); named {
		_, err = c.service.User(name)
	}
	return err
}

type userBody struct {
	Tags         names   `json:"tags,omitempty"`
	Password     *string `json:"password,omitempty"`
	PasswordHash *string `json:"password_hash,omitempty"`
	Algorithm    string  `json:"hashing_algorithm,omitempty"`
}

// readUserChange keeps whatever the body does not mention.
func readUserChange(c *call) (admin.UserChange, error) {
	body, err := decode[userBody](c)
	change := admin.UserChange{Name: c.param("user"), Tags: body.Tags, KeepTags: body.Tags == nil}
	switch {
	case err != nil:
	case body.Password != nil && body.PasswordHash != nil:
		err = badRequest("both_password_and_password_hash_are_provided")
	case body.Password != nil:
		if *body.Password != "" {
			change.PasswordHash = c.service.HashPassword(*body.Password)
		}
	case body.PasswordHash != nil:
		change.Algorithm = body.Algorithm
		if change.PasswordHash, err = base64.StdEncoding.DecodeString(*body.PasswordHash); err != nil {
			err = badRequest("password_hash is not base64")
		}
	default:
		change.KeepPassword = true
	}
	return change, err
}

func putUser(c *call, change admin.UserChange) (any, error) {
	if change.KeepTags {
		return nil, badRequest("tags_not_present")
	}
	change.KeepPassword = false
	change.MustBeNew = c.r.Header.Get("If-None-Match") == "*"
	return saved(c.service.PutUser(c.ctx, change))
}

func patchUser(c *call, change admin.UserChange) (any, error) {
	err := c.checkUser()
	if err == nil {
		_, err = c.service.PutUser(c.ctx, change)
	}
	return done(err)
}

func deleteUser(c *call) (any, error) {
	if err := c.checkUser(); err != nil {
		return nil, err
	}
	return done(c.service.DeleteUsers(c.ctx, c.param("user")))
}

type userNames struct {
	Users []string `json:"users"`
}

func deleteUsers(c *call, body userNames) (any, error) {
	return done(c.service.DeleteUsers(c.ctx, body.Users...))
}

type passwordBody struct {
	Password *string `json:"password"`
}

func authenticateUser(c *call, body passwordBody) (any, error) {
	if _, err := c.checkPassword(c.param("user"), *body.Password); err != nil {
		return nil, badRequest("user '%s' - invalid credentials", c.param("user"))
	}
	return done(nil)
}

type hashed struct {
	Hash []byte `json:"ok"`
}

func hashPassword(c *call) (any, error) {
	return hashed{c.service.HashPassword(c.param("password"))}, nil
}
