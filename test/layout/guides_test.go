package layout_test

import (
	"os"
	"path/filepath"
	"regexp"
	"testing"
)

// A newcomer follows these guides through the code, so a rename must not leave them behind.
func TestGuidesNameOnlyFilesAndFunctionsThatExist(t *testing.T) {
	// A place is a path in backquotes. A function of that file may follow it: `a/b.go`, `Type.Name`.
	place := regexp.MustCompile("`((?:amqp|broker|cmd|exchange|internal|mgmt|queue|raftstore|test)/[\\w/.]+)`(?:, `(?:\\w+\\.)?(\\w+)`)?")
	for _, guide := range []string{"docs/architecture.md", "CONTRIBUTING.md"} {
		text, err := os.ReadFile(filepath.Join(root, guide))
		if err != nil {
			t.Fatal(err)
		}
		places := place.FindAllStringSubmatch(string(text), -1)
		if len(places) == 0 {
			t.Errorf("%s names no place in the code", guide)
		}
		for _, found := range places {
			name, function := filepath.Join(root, found[1]), found[2]
			if _, err := os.Stat(name); err != nil {
				t.Errorf("%s: %v", guide, err)
			} else if function != "" && filepath.Ext(name) == ".go" {
				source, _ := os.ReadFile(name) // Without it the function is not found either.
				if !regexp.MustCompile(`(?m)^func (\(.*?\) )?` + function + `\b`).Match(source) {
					t.Errorf("%s: %s has no function %s", guide, found[1], function)
				}
			}
		}
	}
}
