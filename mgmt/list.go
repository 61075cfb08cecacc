package mgmt

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"iter"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dlclark/regexp2"

	"github.com/warrenmq/warren/mgmt/internal/shape"
)

const (
	defaultPageSize = 100
	maxPageSize     = 500
	maxColumns      = 100
	maxFilterLength = 1024
	// filterTimeout bounds one match by a pattern that needs backtracking.
	filterTimeout = 100 * time.Millisecond
)

// listing is how a request wants a list filtered, ordered and cut.
type listing struct {
	// page counts from 1. Without one, size is 0 and the reply is a bare array.
	page, size int
	match      func(name string) (bool, error)
	sort       string
	reverse    bool
	columns    []string
}

func (c *call) columns() []string {
	if c.query("columns") == "" {
		return nil
	}
	columns := strings.SplitN(c.query("columns"), ",", maxColumns+1)
	return columns[:min(len(columns), maxColumns)]
}

func (c *call) listing() (l listing, err error) {
	l = listing{sort: c.query("sort"), reverse: c.flag("sort_reverse"), columns: c.columns()}
	if !c.route.paged || c.query("page") == "" {
		return l, nil
	}
	page, pageErr := strconv.ParseInt(c.query("page"), 10, 32)
	size, sizeErr := strconv.Atoi(cmp.Or(c.query("page_size"), strconv.Itoa(defaultPageSize)))
	if pageErr != nil || sizeErr != nil || page < 1 || size < 1 || size > maxPageSize {
		return l, &Refusal{http.StatusBadRequest, "invalid_pagination_parameters",
			fmt.Sprintf("page counts from 1, and page_size is from 1 to %d", maxPageSize)}
	}
	l.page, l.size = int(page), size
	if name := c.query("name"); name != "" {
		l.match, err = c.nameFilter(name)
	}
	return l, err
}

func (c *call) nameFilter(pattern string) (func(string) (bool, error), error) {
	if len(pattern) > maxFilterLength {
		return nil, badRequest("name is longer than %d bytes", maxFilterLength)
	}
	if !c.flag("use_regex") {
		pattern = strings.ToLower(pattern)
		return func(name string) (bool, error) { return strings.Contains(strings.ToLower(name), pattern), nil }, nil
	}
	if linear, err := regexp.Compile("(?i)" + pattern); err == nil {
		return func(name string) (bool, error) { return linear.MatchString(name), c.ctx.Err() }, nil
	}
	backtracking, err := regexp2.Compile(pattern, regexp2.IgnoreCase)
	if err != nil {
		return nil, badRequest("name is not a regular expression: %v", err)
	}
	backtracking.MatchTimeout = filterTimeout
	return func(name string) (bool, error) {
		matched, err := backtracking.MatchString(name)
		if err != nil {
			return false, badRequest("the regular expression in name takes too long to match")
		}
		return matched, c.ctx.Err()
	}, nil
}

func (l listing) offset() int { return max(l.page-1, 0) * l.size }

// list answers with items, which it may reorder.
func list[T any](c *call, items []T) (any, error) { return listWith(c, items, nil) }

// listWith is list for items whose counts cost something: addStats is called on
// no more of them than the request needs.
func listWith[T any](c *call, items []T, addStats func([]T)) (any, error) {
	l, err := c.listing()
	if err != nil {
		return nil, err
	}
	if addStats == nil || c.flag("disable_stats") {
		addStats = func([]T) {}
	}
	if l.sort != "" {
		addStats(items)
	}
	type row struct {
		item               *T
		first, vhost, name shape.Key
	}
	rows := make([]row, 0, len(items))
	for i := range items {
		item := &items[i]
		r := row{item, shape.KeyAt(item, l.sort), shape.KeyAt(item, "vhost"), shape.KeyAt(item, "name")}
		if l.match != nil {
			if matched, err := l.match(r.name.Text()); err != nil {
				return nil, err
			} else if !matched {
				continue
			}
		}
		rows = append(rows, r)
	}
	slices.SortStableFunc(rows, func(a, b row) int {
		return cmp.Or(a.first.Compare(b.first), a.vhost.Compare(b.vhost), a.name.Compare(b.name))
	})
	if l.reverse {
		slices.Reverse(rows)
	}
	filtered := len(rows)
	if l.page > 0 {
		rows = rows[min(l.offset(), filtered):min(l.offset()+l.size, filtered)]
	}
	chosen := make([]T, len(rows))
	for i, r := range rows {
		chosen[i] = *r.item
	}
	if l.sort == "" {
		addStats(chosen)
	}
	return stream(l, slices.Values(chosen), len(items), filtered)
}

// stream answers with items that are already filtered, ordered and cut. They
// are encoded one by one, so a long list is never in memory as a whole.
func stream[T any](l listing, items iter.Seq[T], total, filtered int) (any, error) {
	if l.offset() > filtered {
		return nil, &Refusal{http.StatusBadRequest, "page_out_of_range",
			fmt.Sprintf("Page out of range, page: %d page size: %d, len: %d", l.page, l.size, filtered)}
	}
	opening, closing := "[", "]"
	if l.page > 0 {
		opening = fmt.Sprintf(`{"filtered_count":%d,"item_count":%d,"page":%d,"page_count":%d,"page_size":%d,"total_count":%d,"items":[`,
			filtered, min(l.size, filtered-l.offset()), l.page, (filtered+l.size-1)/l.size, l.size, total)
		closing = "]}"
	}
	return responder(func(w http.ResponseWriter) {
		w.Header().Set("Content-Type", "application/json")
		out := bufio.NewWriterSize(w, 32<<10)
		_, _ = out.WriteString(opening) // A bufio.Writer keeps its first error.
		separator := ""
		for item := range items {
			var shown any = item
			if l.columns != nil {
				shown = shape.Columns(item, l.columns)
			}
			encoded, err := json.Marshal(shown)
			if err == nil {
				_, _ = out.WriteString(separator)
				_, err = out.Write(encoded)
			}
			if err != nil {
				panic(http.ErrAbortHandler) // A cut-off list must not pass for a whole one.
			}
			separator = ","
		}
		_, _ = out.WriteString(closing)
		_ = out.Flush()
	}), nil
}
