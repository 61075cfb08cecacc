// Package layout_test holds the rules about which folder may know of which.
// docs/architecture.md gives the reasons.
package layout_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

const (
	root   = "../.."
	module = "github.com/warrenmq/warren/"
)

// rule says that the packages in or below from import none in or below the forbidden folders.
type rule struct {
	from      string
	forbidden []string
	// indirectly forbids reaching them through other packages too.
	indirectly bool
}

var rules = []rule{
	{from: "broker/internal/protocol", forbidden: []string{
		"broker/internal/shard", "broker/internal/cluster", "raftstore", "broker/internal/streams", "internal/peer",
	}},
	{from: "broker/internal/protocol/amqp091", forbidden: []string{"broker/internal/protocol/stream"}},
	{from: "broker/internal/protocol/stream", forbidden: []string{"broker/internal/protocol/amqp091"}},
	{from: "broker/internal/manage", forbidden: []string{"broker/internal/protocol"}, indirectly: true},
	{from: "broker/internal/core", forbidden: []string{"broker/internal/protocol", "broker/internal/manage", "broker/internal/cluster"}, indirectly: true},
	{from: "broker/internal/clients", forbidden: []string{"broker/internal/core", "broker/internal/shard"}, indirectly: true},
	{from: "broker/internal/auth", forbidden: []string{"broker/internal/core", "broker/internal/clients"}, indirectly: true},
	{from: "broker/internal/relay", forbidden: []string{"broker/internal/forward", "broker/internal/transfer", "broker/internal/backup"}},
	{from: "broker/internal/shard", forbidden: []string{"broker/internal/core", "broker/internal/topology"}, indirectly: true},
	{from: "mgmt", forbidden: []string{"broker/node", "raftstore"}, indirectly: true},
	{from: "queue", forbidden: []string{"broker", "raftstore", "exchange"}, indirectly: true},
	{from: "raftstore", forbidden: []string{"broker", "queue", "amqp"}, indirectly: true},
	{from: "amqp", forbidden: []string{"broker", "queue", "exchange", "raftstore"}, indirectly: true},
}

func within(folder, parent string) bool { return strings.HasPrefix(folder+"/", parent+"/") }

// imports maps each of the project's packages to those of the project that it imports, its tests aside.
type imports map[string][]string

func readImports(t *testing.T) imports {
	t.Helper()
	all := imports{}
	err := filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != root && (entry.Name() == "node_modules" || strings.HasPrefix(entry.Name(), ".")):
			return fs.SkipDir
		case !strings.HasSuffix(name, ".go"), strings.HasSuffix(name, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		folder := path.Dir(strings.TrimPrefix(filepath.ToSlash(name), root+"/"))
		found := all[folder]
		for _, spec := range file.Imports {
			if imported, ours := strings.CutPrefix(importPath(spec), module); ours && !slices.Contains(found, imported) {
				found = append(found, imported)
			}
		}
		all[folder] = found
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return all
}

func importPath(spec *ast.ImportSpec) string {
	imported, _ := strconv.Unquote(spec.Path.Value) // The parser has checked it.
	return imported
}

// reach returns all that a package imports, directly or not.
func (all imports) reach(from string) []string {
	found := slices.Clone(all[from])
	for i := 0; i < len(found); i++ {
		for _, next := range all[found[i]] {
			if !slices.Contains(found, next) {
				found = append(found, next)
			}
		}
	}
	return found
}

// below fails if there is no such package, so that a rule cannot outlive a rename.
func (all imports) below(t *testing.T, parent string) []string {
	t.Helper()
	folders := slices.DeleteFunc(slices.Sorted(maps.Keys(all)), func(folder string) bool { return !within(folder, parent) })
	if len(folders) == 0 {
		t.Fatalf("there is no package in %s", parent)
	}
	return folders
}

func TestPackagesImportOnlyWhatTheirFolderMay(t *testing.T) {
	all := readImports(t)
	for _, r := range rules {
		for _, from := range all.below(t, r.from) {
			imported := all[from]
			if r.indirectly {
				imported = all.reach(from)
			}
			for _, parent := range r.forbidden {
				for _, forbidden := range all.below(t, parent) {
					if slices.Contains(imported, forbidden) {
						t.Errorf("%s must not depend on %s", from, forbidden)
					}
				}
			}
		}
	}
}

func TestMachineParsesNoProtocol(t *testing.T) {
	all := readImports(t)
	for _, from := range all.below(t, "queue") {
		if from != "queue/format" && slices.ContainsFunc(all.reach(from), func(folder string) bool { return within(folder, "amqp") }) {
			t.Errorf("%s depends on amqp: only queue/format may read properties", from)
		}
	}
}

func TestNodesEndOfALinkKnowsNeitherTheReplicaNorTheMachine(t *testing.T) {
	all := readImports(t)
	reached := all.reach("broker/internal/shard")
	if !slices.Contains(reached, "queue/wire") {
		t.Fatalf("shard reaches only %v", reached)
	}
	for _, forbidden := range []string{"broker/internal/shard/replica", "queue", "raftstore"} {
		if slices.Contains(reached, forbidden) {
			t.Errorf("shard must not depend on %s", forbidden)
		}
	}
}

func TestTopLevelInternalImportsNothingAboveIt(t *testing.T) {
	all := readImports(t)
	for _, from := range all.below(t, "internal") {
		for _, imported := range all[from] {
			if !within(imported, "internal") {
				t.Errorf("%s imports %s", from, imported)
			}
		}
	}
}

func TestProductImportsNoTestRig(t *testing.T) {
	for from, imported := range readImports(t) {
		if !within(from, "test") && slices.ContainsFunc(imported, func(folder string) bool { return within(folder, "test") }) {
			t.Errorf("%s imports a package of test", from)
		}
	}
}

func TestBrokerExportsNoTypeOfAnotherOfOurPackages(t *testing.T) {
	names, _ := filepath.Glob(root + "/broker/*.go") // The pattern is well formed.
	exported := 0
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return strings.HasSuffix(name, "_test.go") }) {
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, 0)
		if err != nil {
			t.Fatal(err)
		}
		ours := map[string]bool{}
		for _, spec := range file.Imports {
			ours[path.Base(importPath(spec))] = strings.HasPrefix(importPath(spec), module)
		}
		ast.FileExports(file)
		exported += len(file.Decls)
		ast.Inspect(file, func(n ast.Node) bool {
			if selector, ok := n.(*ast.SelectorExpr); ok {
				if from, ok := selector.X.(*ast.Ident); ok && ours[from.Name] {
					t.Errorf("%s exports %s.%s", name, from, selector.Sel)
				}
			}
			_, isBody := n.(*ast.BlockStmt)
			return !isBody
		})
	}
	if exported == 0 {
		t.Fatal("broker exports nothing")
	}
}
