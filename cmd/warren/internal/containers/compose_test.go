//go:build unix

// Package containers_test runs what the Dockerfile and the compose files describe
// as plain processes, with their paths, hosts and ports moved to this machine's.
package containers_test

import (
	"fmt"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/warrenmq/warren/cmd/warren/internal/config"
	"github.com/warrenmq/warren/test/brokertest"
)

const root = "../../../.."

type service struct {
	Command        []string
	Environment    map[string]string
	Ports, Volumes []string
	DependsOn      map[string]any `yaml:"depends_on"`
	Healthcheck    struct{ Test []string }
}

// container is a service that has been moved to this machine.
type container struct {
	service
	t        *testing.T
	bin, log string
	env      []string
	process  *exec.Cmd
}

func readFile(t *testing.T, path string) string {
	content, err := os.ReadFile(path)
	brokertest.Must(t, err)
	return string(content)
}

func imageEnvironment(t *testing.T) map[string]string {
	dockerfile := strings.ReplaceAll(readFile(t, filepath.Join(root, "Dockerfile")), "\\\n", "")
	env := map[string]string{}
	for _, line := range regexp.MustCompile(`(?m)^ENV (.*)`).FindAllStringSubmatch(dockerfile, -1) {
		for setting := range strings.FieldsSeq(line[1]) {
			name, value, _ := strings.Cut(setting, "=")
			env[name] = value
		}
	}
	return env
}

func readServices(t *testing.T, file string) map[string]service {
	var project struct{ Services map[string]service }
	withDefaults := regexp.MustCompile(`\$\{\w+:-(.*?)\}`).ReplaceAllString(readFile(t, filepath.Join(root, file)), "$1")
	brokertest.Must(t, yaml.Unmarshal([]byte(withDefaults), &project))
	return project.Services
}

// runToEnd runs a service that exits by itself, with a directory as its volume.
func (s service) runToEnd(t *testing.T, volume string) {
	_, target, _ := strings.Cut(s.Volumes[0], ":")
	var args []string
	for _, word := range s.Command[1:] {
		args = append(args, strings.ReplaceAll(word, target, "'"+volume+"'"))
	}
	if out, err := exec.Command(s.Command[0], args...).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
}

// composeUp starts a file's services and waits until their health checks pass.
func composeUp(t *testing.T, bin, file string) map[string]*container {
	services := readServices(t, file)
	secretVolume := t.TempDir()
	if generator, present := services["secret"]; present {
		generator.runToEnd(t, secretVolume)
		delete(services, "secret")
	}

	// Peers must know each other's ports beforehand. The rest are picked at the start.
	peerPorts := map[string]string{}
	var reserved []net.Listener
	for name := range services {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		brokertest.Must(t, err)
		peerPorts[name], reserved = l.Addr().String(), append(reserved, l)
	}
	containers := map[string]*container{}
	for name, s := range services {
		if path := s.Environment["WARREN_CLUSTER_SECRET_FILE"]; path != "" {
			if _, waits := s.DependsOn["secret"]; !waits || !slices.Contains(s.Volumes, "secret:"+filepath.Dir(path)+":ro") {
				t.Fatalf("%s does not wait for the secret, or lacks its volume", name)
			}
			s.Environment["WARREN_CLUSTER_SECRET_FILE"] = filepath.Join(secretVolume, filepath.Base(path))
		}
		containers[name] = newContainer(t, bin, name, s, peerPorts)
	}
	for _, l := range reserved {
		brokertest.Must(t, l.Close())
	}
	for _, c := range containers {
		c.start()
	}
	for _, c := range containers {
		c.wantHealth(true)
	}
	return containers
}

func newContainer(t *testing.T, bin, name string, s service, peerPorts map[string]string) *container {
	env := imageEnvironment(t)
	maps.Copy(env, s.Environment)
	if _, target, _ := strings.Cut(s.Volumes[0], ":"); !strings.HasPrefix(env["RABBITMQ_MNESIA_BASE"], target+"/") {
		t.Fatalf("%s keeps its data in %s, and its volume is at %s", name, env["RABBITMQ_MNESIA_BASE"], target)
	}
	listening := map[string]bool{}
	planned, err := config.Load(nil, func(name string) string {
		return map[string]string{"WARREN_DEFAULT_BIND": env["WARREN_DEFAULT_BIND"]}[name]
	})
	brokertest.Must(t, err)
	for _, p := range planned.Protocols() {
		listening[strings.TrimPrefix(p.Plain[0], "0.0.0.0:")], env["WARREN_"+strings.ToUpper(p.Name)] = true, "127.0.0.1:0"
	}
	for _, mapping := range s.Ports {
		if parts := strings.Split(mapping, ":"); parts[0] != "127.0.0.1" || !listening[parts[len(parts)-1]] {
			t.Fatalf("%s publishes %s, which is not on loopback or not listened on", name, mapping)
		}
	}
	if port, clustered := strings.CutPrefix(env["WARREN_CLUSTER"], "0.0.0.0:"); clustered {
		env["WARREN_CLUSTER"] = peerPorts[name]
		for host, address := range peerPorts {
			env["WARREN_PEERS"] = strings.Replace(env["WARREN_PEERS"], "="+host+":"+port, "="+address, 1)
		}
		if local := strings.Count(env["WARREN_PEERS"], "=127.0.0.1:"); local != strings.Count(env["WARREN_PEERS"], "=") {
			t.Fatalf("%s lists a peer that is not the peer port of a service: %s", name, env["WARREN_PEERS"])
		}
	}
	dir := t.TempDir()
	for _, key := range []string{"RABBITMQ_MNESIA_BASE", "WARREN_CONFIG_DIR"} {
		env[key] = filepath.Join(dir, env[key])
	}

	c := &container{service: s, t: t, bin: bin, log: filepath.Join(dir, "log")}
	for key, value := range env {
		c.env = append(c.env, key+"="+value)
	}
	return c
}

func (c *container) command(words ...string) *exec.Cmd {
	cmd := exec.Command(filepath.Join(c.bin, words[0]), words[1:]...)
	cmd.Env = c.env
	return cmd
}

func (c *container) start() {
	log, err := os.Create(c.log)
	brokertest.Must(c.t, err)
	process := c.command(c.Command...)
	process.Stdout, process.Stderr = log, log
	brokertest.Must(c.t, process.Start())
	brokertest.Must(c.t, log.Close())
	c.process = process
	c.t.Cleanup(func() {
		_, _ = process.Process.Kill(), process.Wait() // It may have stopped already.
		if c.t.Failed() {
			c.t.Log(readFile(c.t, c.log))
		}
	})
}

// stop does what docker stop does, and wants a clean exit.
func (c *container) stop() {
	brokertest.Must(c.t, c.process.Process.Signal(syscall.SIGTERM))
	brokertest.Must(c.t, c.process.Wait())
}

func (c *container) wantHealth(healthy bool) {
	c.t.Helper()
	brokertest.Eventually(c.t, fmt.Sprintf("the health check gives %t", healthy), func() bool {
		return c.command(c.Healthcheck.Test[1:]...).Run() == nil == healthy
	})
}

// address returns where the running node listens for a protocol.
func (c *container) address(protocol string) string {
	found := regexp.MustCompile(`listener on (\S+)" protocol=` + protocol + `\n`).FindStringSubmatch(readFile(c.t, c.log))
	if found == nil {
		c.t.Fatalf("the node has no %s listener", protocol)
	}
	return found[1]
}
