package ctl

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
)

// printTable prints rows of decoded JSON. A table without rows has no header.
func (c *call) printTable(columns []string, rows [][]any) error {
	if c.formatter == "json" {
		objects := make([]object, len(rows))
		for i, row := range rows {
			objects[i] = object{}
			for j, name := range columns {
				objects[i][name] = row[j]
			}
		}
		return c.printJSON(objects)
	}
	var lines [][]string
	if len(rows) > 0 && !c.silent && !c.withoutHeadings {
		lines = append(lines, columns)
	}
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, value := range row {
			cells[i] = cell(columns[i], value)
		}
		lines = append(lines, cells)
	}
	out := c.cmd.OutOrStdout()
	if c.formatter == "csv" {
		return csv.NewWriter(out).WriteAll(lines)
	}
	var text bytes.Buffer
	for _, cells := range lines {
		for i := range cells {
			cells[i] = printable(cells[i])
		}
		text.WriteString(strings.Join(cells, "\t") + "\n")
	}
	if c.formatter == "table" {
		_, err := text.WriteTo(out)
		return err
	}
	aligned := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	if _, err := text.WriteTo(aligned); err != nil {
		return err
	}
	return aligned.Flush()
}

// printable keeps a name that a client chose from breaking the table or driving the terminal.
func printable(text string) string {
	if !strings.ContainsFunc(text, unicode.IsControl) {
		return text
	}
	var out strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

func cell(column string, value any) string {
	switch value := value.(type) {
	case nil:
		return ""
	case []any:
		items := make([]string, len(value))
		for i, item := range value {
			items[i] = cell(column, item)
		}
		return "[" + strings.Join(items, ", ") + "]"
	case object:
		if column == "arguments" || column == "client_properties" {
			return erlangTerm(value)
		}
		var text strings.Builder
		out := json.NewEncoder(&text)
		out.SetEscapeHTML(false)
		_ = out.Encode(value) // It was decoded from JSON.
		return strings.TrimSpace(text.String())
	}
	return fmt.Sprint(value)
}

// erlangTerm prints an AMQP table as rabbitmqctl does: [{"x-queue-type","quorum"}].
func erlangTerm(value any) string {
	var items []string
	switch value := value.(type) {
	case object:
		for _, name := range slices.Sorted(maps.Keys(value)) {
			items = append(items, "{"+strconv.Quote(name)+","+erlangTerm(value[name])+"}")
		}
	case []any:
		for _, item := range value {
			items = append(items, erlangTerm(item))
		}
	case string:
		return strconv.Quote(value)
	case nil:
		return "undefined"
	default:
		return fmt.Sprint(value)
	}
	return "[" + strings.Join(items, ",") + "]"
}
