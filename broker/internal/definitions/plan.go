// Package definitions reads and writes RabbitMQ's definitions files.
//
// An import becomes one topology batch, so it happens completely or not at all. It
// merges, and deletes nothing but the default user after a migration or a restore.
// Whatever it leaves out is named in a warning.
//
// The package does no I/O and keeps no state.
package definitions

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/exchange"
)

// maxProblems is how many faults one refusal lists.
const maxProblems = 10

// Options say where a file is imported.
type Options struct {
	// VHost, unless empty, receives every entry, and the sections that do not
	// belong to a virtual host are left out.
	VHost string
	// Origin is the importing node, and DefaultQueueType its setting.
	Origin           topology.NodeID
	DefaultQueueType string
	// Restoring takes queues that a broker had named too, because their messages follow.
	Restoring bool
}

// Plan is a file as commands.
type Plan struct {
	Commands []topology.Command
	Warnings []string
	// Notes say what a migration or a restore does beyond the file.
	Notes []string
	// Counts holds the number of entries taken from each section.
	Counts map[string]int

	sources []source // One for each command.
}

// source is an entry of the file.
type source struct {
	section string
	index   int
	entry   *object
}

func (s source) String() string {
	if s.entry == nil {
		return s.section
	}
	return fmt.Sprintf("%s[%d]%s", s.section, s.index, s.entry.describe())
}

// Blame names the entry that a refused command came from.
func (p *Plan) Blame(result topology.Result) string {
	return fmt.Sprintf("%s: %s", p.sources[result.Failed], result.Err.Text)
}

// Problems lists what is wrong with a file.
type Problems []string

func (p Problems) Error() string { return strings.Join(p, "; ") }

// planner reads entries in the order in which they depend on each other.
type planner struct {
	Plan
	Options
	state    *topology.State
	current  source
	problems Problems
	// declared holds the queues and exchanges of the file: true if they are imported.
	declared map[resource]bool
	// defaultTypes holds the default queue type of each virtual host of the file.
	defaultTypes map[string]string
}

type resource struct {
	vhost string
	exchange.Destination
}

// Prepare checks a whole file against a state. An error is of type Problems.
func Prepare(file []byte, state *topology.State, o Options) (*Plan, error) {
	document, err := parseDocument(file)
	if err != nil {
		return nil, Problems{err.Error()}
	}
	p := &planner{Plan: Plan{Counts: map[string]int{}}, Options: o, state: state, declared: map[resource]bool{}, defaultTypes: map[string]string{}}
	if o.VHost != "" {
		p.current = source{section: "limits"}
		if p.vhostLimits(o.VHost, document); document.err != nil {
			p.problems = append(p.problems, document.err.Error())
		}
	}
	for _, s := range []struct {
		name    string
		inVHost bool
		read    func(*object) (taken bool)
	}{
		{"users", false, p.user},
		{"vhosts", false, p.vhost},
		{"permissions", false, p.permission},
		{"topic_permissions", false, p.topicPermission},
		{"global_parameters", false, p.global},
		{"policies", true, p.policy},
		{"parameters", true, p.parameter},
		{"exchanges", true, p.exchange},
		{"queues", true, p.queue},
		{"bindings", true, p.binding},
	} {
		switch p.current = (source{section: s.name}); {
		case document.empty(s.name):
		case o.VHost != "" && !s.inVHost:
			p.warn("left out, because the import is into one vhost")
		default:
			p.section(document.fields[s.name], s.read)
		}
	}
	if len(p.problems) == 0 {
		p.check()
	}
	if len(p.problems) > 0 {
		return nil, p.problems
	}
	if len(p.Commands) == 0 && len(p.Counts) == 0 && len(p.Warnings) == 0 {
		p.Warnings = []string{"the file defines nothing"}
	}
	return &p.Plan, nil
}

func (p *planner) section(raw json.RawMessage, read func(*object) bool) {
	name := p.current.section
	var entries []json.RawMessage
	if json.Unmarshal(raw, &entries) != nil {
		p.problems = append(p.problems, name+" must be a list")
	}
	for i := 0; i < len(entries) && len(p.problems) < maxProblems; i++ {
		entry := new(object)
		p.current = source{name, i, entry}
		if json.Unmarshal(entries[i], &entry.fields) != nil || entry.fields == nil {
			entry.fail("must be an object")
		} else if read(entry) {
			p.Counts[name]++
		}
		if entry.err != nil {
			p.problems = append(p.problems, fmt.Sprintf("%s: %s", p.current, entry.err))
		}
	}
}

// check tries the batch, and again without each refused command, to find the next.
func (p *planner) check() {
	for len(p.problems) < maxProblems {
		_, result := p.state.Check(p.Commands...)
		if result.Err == nil {
			return
		}
		p.problems = append(p.problems, p.Blame(result))
		if result.Failed == len(p.Commands)-1 {
			return
		}
		p.Commands = slices.Delete(p.Commands, result.Failed, result.Failed+1)
		p.sources = slices.Delete(p.sources, result.Failed, result.Failed+1)
	}
}

func (p *planner) add(c topology.Command) bool {
	p.Commands, p.sources = append(p.Commands, c), append(p.sources, p.current)
	return true
}

// warn returns false, for a reader that then leaves its entry out.
func (p *planner) warn(format string, args ...any) bool {
	p.Warnings = append(p.Warnings, fmt.Sprintf("%s: %s", p.current, fmt.Sprintf(format, args...)))
	return false
}

func (p *planner) vhostOf(entry *object) string {
	if p.VHost != "" {
		return p.VHost
	}
	if !entry.has("vhost") {
		entry.fail("vhost is required, unless the file is imported into one vhost")
	}
	return entry.text("vhost")
}
