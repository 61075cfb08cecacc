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

	"github.com/warrenmq/warren/cmd/warren/internal/apiclient"
	"github.com/warrenmq/warren/internal/admin"
)

const (
	maxDefinitionsBytes = 128 << 20
	importTimeout       = 5 * time.Minute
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
		return path("definitions", c.vhost), c.needVHost()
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
	return os.WriteFile(args[0], append(content, '\n'), 0o600) // It holds password hashes.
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
	if err := c.send(apiclient.Request{Method: http.MethodPost, Path: route, Body: json.RawMessage(content)}, &report); err != nil {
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
