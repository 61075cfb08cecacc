package core

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/definitions"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/settings"
)

// boot gives a new cluster its first user and virtual host, and imports the
// configured definitions, in one batch: a bad file leaves nothing half done.
func (c *Core) boot(ctx context.Context) error {
	files, err := readDefinitions(c.settings.DefinitionsPath)
	if err != nil {
		return fmt.Errorf("reading definitions: %w", err)
	}
	for attempt := 1; ; attempt++ {
		b := bootBatch{state: c.State()}
		if err := c.planBoot(&b, files); err != nil || len(b.commands) == 0 {
			return err
		}
		result, err := c.propose(ctx, b.commands...)
		if result.Err != nil && attempt < maxAttempts {
			continue // Another node that is starting got in first.
		}
		if err != nil {
			return fmt.Errorf("committing the first user and definitions: %w", err)
		}
		for _, plan := range b.plans {
			c.logImport(plan)
		}
		return nil
	}
}

// bootBatch is commands, and the state that they would lead to.
type bootBatch struct {
	state    *topology.State
	commands []topology.Command
	plans    []*definitions.Plan
}

func (b *bootBatch) add(commands ...topology.Command) error {
	var result topology.Result
	b.state, result = b.state.Apply(commands...)
	b.commands = append(b.commands, commands...)
	return errorOf(result)
}

func (c *Core) planBoot(b *bootBatch, files []definitionsFile) error {
	first, firstBoot := c.settings.FirstBoot, !b.state.Seeded
	if firstBoot {
		if err := b.add(seed(first)...); err != nil {
			return fmt.Errorf("the default user or vhost: %w", err)
		}
	}
	seeded := b.state.User(first.User)
	if err := c.planImports(b, files); err != nil {
		return err
	}
	// Whoever brings their own users does not expect guest:guest as well. RabbitMQ
	// drops the default user whatever it is and whatever the files hold, which
	// locks people out.
	stock := settings.Default().FirstBoot
	bringsUsers := slices.ContainsFunc(b.plans, func(p *definitions.Plan) bool { return p.Counts["users"] > 0 })
	if firstBoot && bringsUsers && first.User == stock.User && first.Password == stock.Password && b.state.User(first.User) == seeded {
		return b.add(&topology.DeleteUser{Name: first.User})
	}
	return nil
}

func seed(first settings.FirstBoot) []topology.Command {
	return []topology.Command{
		&topology.Seed{},
		&topology.PutVHost{Name: first.Vhost, Description: "Default virtual host"},
		&topology.PutUser{Name: first.User, PasswordHash: auth.HashPassword(topology.DefaultAlgorithm, first.Password), Tags: first.Tags},
		&topology.SetPermission{Permission: topology.Permission{
			User: first.User, VHost: first.Vhost, Configure: first.Configure, Write: first.Write, Read: first.Read,
		}},
	}
}

func (c *Core) planImports(b *bootBatch, files []definitionsFile) error {
	if len(files) == 0 {
		return nil
	}
	if c.settings.SkipUnchangedDefinitions {
		digest := sha256.New()
		for _, f := range files {
			digest.Write(f.content)
		}
		hash := fmt.Appendf(nil, `"%x"`, digest.Sum(nil))
		if last, _ := b.state.Global(definitions.HashParameter); slices.Equal(last, hash) {
			c.log.Info("Definitions are unchanged since their last import", "path", c.settings.DefinitionsPath)
			return nil
		}
		if err := b.add(&topology.SetGlobal{Name: definitions.HashParameter, Value: hash}); err != nil {
			return err
		}
	}
	for _, f := range files {
		plan, err := c.prepare(f.content, b.state, "")
		if err == nil {
			err = b.add(plan.Commands...)
		}
		if err != nil {
			return fmt.Errorf("definitions in %s: %w", f.path, err)
		}
		b.plans = append(b.plans, plan)
	}
	return nil
}

type definitionsFile struct {
	path    string
	content []byte
}

// readDefinitions reads one file, or a directory's .json files in name order.
func readDefinitions(path string) (files []definitionsFile, err error) {
	if path == "" {
		return nil, nil
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		content, err := readBounded(path)
		return []definitionsFile{{path, content}}, err
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if name := entry.Name(); strings.EqualFold(filepath.Ext(name), ".json") && !strings.HasPrefix(name, ".") {
			f := definitionsFile{path: filepath.Join(path, name)}
			if f.content, err = readBounded(f.path); err != nil {
				return nil, err
			}
			files = append(files, f)
		}
	}
	if len(files) == 0 {
		return nil, fmt.Errorf("the directory %s holds no .json file", path)
	}
	return files, nil
}

// readBounded reads just enough of an oversized file to have it refused.
func readBounded(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	return io.ReadAll(io.LimitReader(f, definitions.MaxBytes+1))
}
