//go:build unix

package containers_test

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/cmd/warren/internal/config"
	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/test/brokertest"
)

func TestComposeFiles(t *testing.T) {
	bin := t.TempDir()
	if out, err := exec.Command("go", "build", "-o", bin, root+"/cmd/warren").CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}

	t.Run("the image's own health check follows the node", func(t *testing.T) {
		dockerfile := readFile(t, root+"/Dockerfile")
		for _, link := range regexp.MustCompile(`ln -s warren /out/bin/(\S+)`).FindAllStringSubmatch(dockerfile, -1) {
			brokertest.Must(t, os.Symlink("warren", filepath.Join(bin, link[1])))
		}
		node := composeUp(t, bin, "docker-compose.yml")["warren"]
		var check []string
		brokertest.Must(t, json.Unmarshal([]byte(regexp.MustCompile(`HEALTHCHECK .* CMD (.*)`).FindStringSubmatch(dockerfile)[1]), &check))
		node.Healthcheck.Test = append([]string{"CMD"}, check...)
		node.wantHealth(true)
		node.stop()
		node.wantHealth(false)
	})

	t.Run("one node keeps its messages in its volume", func(t *testing.T) {
		node := composeUp(t, bin, "docker-compose.yml")["warren"]
		node.publish("order-17")
		node.stop()
		node.wantHealth(false)
		node.start()
		node.wantHealth(true)
		node.wantMessage("order-17")
	})

	t.Run("three nodes are healthy while they are a majority", func(t *testing.T) {
		nodes := composeUp(t, bin, "docker-compose.cluster.yml")
		nodes["n0"].publish("order-17")
		nodes["n0"].stop()
		nodes["n1"].wantMessage("order-17")
		nodes["n1"].wantHealth(true)
		nodes["n2"].stop()
		nodes["n1"].wantHealth(false)
	})

	t.Run("an operator changes the cluster from a shell", func(t *testing.T) {
		n0 := composeUp(t, bin, "docker-compose.cluster.yml")["n0"]
		url := func(login string) string { return "--url=http://" + login + n0.address("http") }
		n0.wantRefusal("not authorised", "drain", "n1", url(""))
		n0.wantRefusal("not authorised", "status", url("guest:wrong@"))
		n0.wantRefusal(`no node named "n9"`, "remove", "n9")
		n0.wantRefusal("not HOST:PORT", "add", "n3=nowhere")
		n0.wantRefusal("already a member", "add", "n1=127.0.0.1:1")

		n0.wantOutput("Draining n1", "drain", "n1", url("guest:guest@"))
		n0.wantOutput(`n1 +drained`, "status")
		n0.wantOutput("back in service", "drain", "n1", "--undo")
		n0.wantOutput("Rebalancing", "rebalance")
		n0.wantOutput("Removing n2", "remove", "n2")
		n0.wantOutput(`(?m)^topology .* n0, n1$`, "status")
		n0.wantOutput("Added n2", "add", "n2="+n0.address("amqp"))
		n0.wantOutput(`"name":"n2","address":"[^"]+","state":"awaited"`, "status", "--json")
	})
}

func TestEachComposeClusterHasASecretOfItsOwnAndKeepsIt(t *testing.T) {
	services := readServices(t, "docker-compose.cluster.yml")
	if given := services["n0"].Environment["WARREN_CLUSTER_SECRET"]; given != "" {
		t.Fatalf("the file holds the secret %q", given)
	}
	generate := func(volume string) string {
		services["secret"].runToEnd(t, volume)
		return readFile(t, filepath.Join(volume, "secret"))
	}
	volume := t.TempDir()
	if first, again, other := generate(volume), generate(volume), generate(t.TempDir()); len(first) != 64 || again != first || other == first {
		t.Errorf("the secret was %q, then %q, and %q in another volume", first, again, other)
	}
}

func TestWhereTheImageAdmitsGuestFrom(t *testing.T) {
	if !strings.Contains(readFile(t, root+"/Dockerfile"), "packaging/10-defaults.conf /out/etc/conf.d/") {
		t.Fatal("the image lacks its defaults")
	}
	for file, want := range map[string]settings.Origin{
		"": settings.FromPrivateNetworks, "loopback_users.ops = true": settings.FromPrivateNetworks,
		"loopback_users.guest = true":  settings.FromLoopback,
		"loopback_users.guest = false": settings.FromAnywhere, "loopback_users = none": settings.FromAnywhere,
	} {
		env, dir := imageEnvironment(t), t.TempDir()
		env["WARREN_CONFIG_DIR"] = dir
		brokertest.Must(t, os.CopyFS(filepath.Join(dir, "conf.d"), os.DirFS(root+"/packaging")))
		brokertest.Must(t, os.WriteFile(filepath.Join(dir, "rabbitmq.conf"), []byte(file), 0o600))
		c, err := config.Load(nil, func(name string) string { return env[name] })
		brokertest.Must(t, err)
		if got := c.Access.AllowedOrigin("guest", "guest"); got != want {
			t.Errorf("with %q, guest's origin is %v, want %v", file, got, want)
		}
	}
}

func (c *container) cluster(args []string) ([]byte, error) {
	return c.command(append([]string{"warren", "cluster"}, args...)...).CombinedOutput()
}

// wantOutput runs `warren cluster` in the container. Only status is repeated until it matches.
func (c *container) wantOutput(pattern string, args ...string) {
	c.t.Helper()
	brokertest.Eventually(c.t, "the output matches "+pattern, func() bool {
		out, err := c.cluster(args)
		matches := err == nil && regexp.MustCompile(pattern).Match(out)
		if !matches && args[0] != "status" {
			c.t.Fatalf("%v gave %v: %s", args, err, out)
		}
		return matches
	})
}

func (c *container) wantRefusal(pattern string, args ...string) {
	c.t.Helper()
	if out, err := c.cluster(args); err == nil || !regexp.MustCompile(pattern).Match(out) {
		c.t.Fatalf("%v gave %v: %s", args, err, out)
	}
}

func (c *container) channel() *amqp.Channel {
	conn, err := amqp.Dial("amqp://guest:guest@" + c.address("amqp"))
	brokertest.Must(c.t, err)
	c.t.Cleanup(func() { _ = conn.Close() }) // Its node may have stopped.
	ch, err := conn.Channel()
	brokertest.Must(c.t, err)
	_, err = ch.QueueDeclare("orders", true, false, false, false, amqp.Table{"x-queue-type": "quorum"})
	brokertest.Must(c.t, err)
	return ch
}

func (c *container) publish(body string) {
	ch := c.channel()
	brokertest.Must(c.t, ch.Confirm(false))
	confirms := ch.NotifyPublish(make(chan amqp.Confirmation, 1))
	brokertest.Must(c.t, ch.Publish("", "orders", false, false, amqp.Publishing{Body: []byte(body)}))
	if !brokertest.Receive(c.t, confirms).Ack {
		c.t.Fatalf("%q was nacked", body)
	}
}

func (c *container) wantMessage(body string) {
	deliveries, err := c.channel().Consume("orders", "", true, false, false, false, nil)
	brokertest.Must(c.t, err)
	if got := brokertest.Receive(c.t, deliveries); string(got.Body) != body {
		c.t.Fatalf("got %q, want %q", got.Body, body)
	}
}
