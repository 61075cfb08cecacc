package ctl

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/cmd/warren/internal/apiclient"
)

const (
	maxDefinitionsBytes = 128 << 20
	importTimeout       = 5 * time.Minute
	// ownerOnly is the mode of an export, which holds password hashes.
	ownerOnly = 0o600
)

func definitionCommands() []command {
	format := flag{"format", "json", "only json"}
	return []command{
		{use: "export_definitions FILE", summary: "Write the definitions to a file, or - for standard output", run: exportDefinitions, flags: []flag{format}},
		{
			use: "import_definitions [FILE]", summary: "Import definitions from a file or standard input, all or nothing", run: importDefinitions,
			flags: []flag{format, {"dry-run", "", "check the file and change nothing"}},
		},
	}
}

// definitionsPath is the whole cluster's unless a virtual host was named.
func (c *call) definitionsPath() (string, error) {
	if c.flag("format") != "json" {
		return "", fail(exitUsage, "definitions are JSON only")
	}
	if c.cmd.Flags().Changed("vhost") {
		return apiclient.Path("definitions", c.vhost), c.needVHost()
	}
	return "definitions", nil
}

func exportDefinitions(c *call, args []string) error {
	route, err := c.definitionsPath()
	if err != nil {
		return err
	}
	var content json.RawMessage
	if err := c.get(route, &content); err != nil {
		return err
	}
	if args[0] == "-" {
		c.println("%s", content)
		return nil
	}
	c.banner(`Exporting definitions in JSON to a file at "%s" ...`, args[0])
	file, err := os.OpenFile(args[0], os.O_WRONLY|os.O_CREATE, ownerOnly)
	if err != nil {
		return err
	}
	return errors.Join(writePrivately(file, append(content, '\n')), file.Close())
}

// writePrivately closes an existing file to other users before it gets the content.
// It writes in place, because a file that is mounted into a container cannot be replaced.
func writePrivately(file *os.File, content []byte) error {
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if info.Mode().IsRegular() {
		if err := file.Chmod(ownerOnly); err != nil {
			return fmt.Errorf("the export holds password hashes, and this file cannot be closed to other users: %w", err)
		}
		if err := file.Truncate(0); err != nil {
			return err
		}
	}
	_, err = file.Write(content)
	return err
}

func importDefinitions(c *call, args []string) error {
	route, err := c.definitionsPath()
	if err != nil {
		return err
	}
	content, err := c.readDefinitions(args)
	if err != nil {
		return fail(exitData, "%v", err)
	}
	if c.wait == "" {
		c.client.Timeout = importTimeout
	}
	var report admin.ImportReport
	route += fmt.Sprintf("?report=true&dry_run=%t", c.switched("dry-run"))
	if err := c.send(http.MethodPost, route, json.RawMessage(content), &report); err != nil {
		return err
	}
	if c.formatter == "json" {
		return c.printJSON(report)
	}
	for _, warning := range report.Warnings {
		c.cmd.PrintErrln("Warning:", printable(warning))
	}
	if c.switched("dry-run") {
		return c.succeed("The definitions are valid. Nothing was changed.")
	}
	return c.succeed("Successfully imported the definitions.")
}

func (c *call) readDefinitions(args []string) ([]byte, error) {
	in := c.cmd.InOrStdin()
	if len(args) == 0 || args[0] == "-" {
		c.banner("Importing definitions in JSON from standard input ...")
	} else {
		c.banner(`Importing definitions in JSON from a file at "%s" ...`, args[0])
		f, err := os.Open(args[0])
		if err != nil {
			return nil, err
		}
		defer func() { _ = f.Close() }()
		in = f
	}
	content, err := io.ReadAll(io.LimitReader(in, maxDefinitionsBytes+1))
	switch {
	case err != nil:
	case len(content) > maxDefinitionsBytes:
		err = fmt.Errorf("the definitions are larger than %d bytes", maxDefinitionsBytes)
	case len(bytes.TrimSpace(content)) == 0:
		err = errors.New("the definitions are empty")
	}
	return content, err
}
