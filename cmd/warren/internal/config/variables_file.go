package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	shell "mvdan.cc/sh/v3/expand"
	"mvdan.cc/sh/v3/syntax"
)

// variablesFile is a shell script that RabbitMQ runs to set its variables, which may
// go without RABBITMQ_ there. Warren runs nothing, and reads only assignments.
const variablesFile = "rabbitmq-env.conf"

var errNotAnAssignment = errors.New("Warren reads only lines of the form NAME=value here, and runs no commands")

// dispensableVariables change neither who can reach the node nor where its data is, so
// it starts without one whose value only a command would give.
var dispensableVariables = []string{"NODENAME", "LOGS", "LOG_BASE", "MNESIA_DIR", "DIST_PORT"}

// assignment is a variable of the file. Its problem counts only once the variable is asked for.
type assignment struct {
	entry
	problem error
}

// readVariablesFile puts the file's variables behind those of the environment.
func (l *loader) readVariablesFile() {
	path := l.companion("RABBITMQ_CONF_ENV_FILE", variablesFile)
	if path == "" {
		return
	}
	assigned, process := l.parseVariables(path, l.readText(path)), l.env
	l.unusedVariables = maps.Clone(assigned)
	l.env = func(name string) string {
		// A running node must not move to an empty directory because this file is now read.
		if value := process(name); value != "" || name == "RABBITMQ_MNESIA_BASE" {
			return value
		}
		short := strings.TrimPrefix(name, "RABBITMQ_")
		delete(l.unusedVariables, name)
		delete(l.unusedVariables, short)
		for _, spelling := range []string{name, short} {
			a := assigned[spelling]
			if a.value != "" {
				return a.value
			} else if a.problem != nil && slices.Contains(dispensableVariables, short) {
				l.warn("%s: %s is ignored: %v", a.place(), a.key, a.problem)
			} else {
				l.fail(a.place()+": "+a.key, a.problem)
			}
			delete(assigned, spelling) // A problem is reported once.
		}
		return ""
	}
}

func (l *loader) parseVariables(path, text string) map[string]assignment {
	// Only the values matter, so a comment in another encoding does no harm.
	script, err := syntax.NewParser().Parse(strings.NewReader(strings.ToValidUTF8(text, string(utf8.RuneError))), path)
	if err != nil {
		l.problems = append(l.problems, err)
		return nil
	}
	assigned := map[string]assignment{}
	hostname, _ := os.Hostname() // Shells set HOSTNAME without exporting it.
	expanded := 0
	var inherited error // The problem of a variable that the value in hand refers to.
	expansion := &shell.Config{Env: shell.FuncEnviron(func(name string) string {
		inherited = cmp.Or(inherited, assigned[name].problem)
		value := cmp.Or(assigned[name].value, l.env(name), map[string]string{"HOSTNAME": hostname}[name])
		if expanded += len(value); expanded > maxFileBytes {
			return ""
		}
		return value
	})}
	for _, statement := range script.Stmts {
		e := entry{file: path, line: int(statement.Pos().Line())}
		var assignments []*syntax.Assign
		switch command := statement.Cmd.(type) {
		case *syntax.DeclClause:
			assignments = command.Args
		case *syntax.CallExpr:
			if len(command.Args) == 0 {
				assignments = command.Assigns
			} else if setsNoVariable(command) {
				l.warn("%s: %s is ignored: Warren runs no commands", e.place(), command.Args[0].Lit())
				continue
			}
		}
		if assignments == nil {
			l.fail(e.place(), errNotAnAssignment)
		}
		for _, a := range assignments {
			if a.Name == nil || a.Array != nil || a.Append {
				l.fail(e.place(), errNotAnAssignment)
			} else if !a.Naked {
				e.key, inherited = a.Name.Value, nil
				e.value, err = expandValue(expansion, a.Value)
				if err = cmp.Or(err, inherited); err != nil {
					e.value = ""
				}
				assigned[e.key] = assignment{e, err}
			}
		}
	}
	if expanded > maxFileBytes {
		l.fail(path, fmt.Errorf("its variables expand to more than %d bytes", maxFileBytes))
	}
	return assigned
}

// setsNoVariable knows the commands that prepare RabbitMQ's process. Any other may be
// a mistyped assignment, or read more variables from elsewhere.
func setsNoVariable(command *syntax.CallExpr) bool {
	switch command.Args[0].Lit() {
	case "ulimit", "umask", "mkdir", "chown", "echo":
		return true
	case "set":
		return len(command.Args) > 1 && strings.IndexAny(command.Args[1].Lit(), "-+") == 0
	}
	return false
}

func expandValue(expansion *shell.Config, word *syntax.Word) (string, error) {
	for node := range syntax.Preorder(cmp.Or(word, new(syntax.Word))) {
		switch node.(type) {
		case *syntax.CmdSubst, *syntax.ProcSubst:
			return "", errors.New("Warren runs no commands: write the value out")
		}
	}
	value, err := shell.Literal(expansion, word)
	if strings.ContainsRune(value, utf8.RuneError) {
		return "", errors.New("the value is not UTF-8: save the file as UTF-8")
	}
	return value, err
}

func (l *loader) warnOfUnusedVariables() {
	for _, name := range slices.Sorted(maps.Keys(l.unusedVariables)) {
		why := "Warren has no such variable, or the environment sets it"
		if strings.HasSuffix(name, "MNESIA_BASE") {
			why = "give the data directory with --data or warren.data"
		}
		l.warn("%s: %s is ignored: %s", l.unusedVariables[name].place(), name, why)
	}
}
