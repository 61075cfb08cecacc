package perf

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"strconv"
	"strings"
	"time"
)

// report is a run's figures, in the order in which they are printed.
type report []figure

type figure struct {
	name  string
	value float64
}

func (r *report) add(name string, value float64) {
	*r = append(*r, figure{name, math.Round(value*1000) / 1000})
}

func (r *report) rate(name string, count uint64, took time.Duration) {
	r.add(name+"_per_s", math.Round(float64(count)/max(took, 1).Seconds()))
}

func (r *report) cpuEach(cpu time.Duration, operations uint64) {
	r.add("broker_cpu_us_each", float64(cpu.Microseconds())/float64(max(operations, 1)))
}

func (r *run) reportLatency() {
	for _, p := range []struct {
		name  string
		share float64
	}{{"p50", .5}, {"p95", .95}, {"p99", .99}, {"p999", .999}, {"max", 1}} {
		r.report.add("latency_"+p.name+"_ms", r.latency.milliseconds(p.share))
	}
}

func (r *report) print(out io.Writer, asJSON bool) error {
	if len(*r) == 0 {
		return nil
	}
	var text bytes.Buffer
	named := map[string]float64{}
	for _, f := range *r {
		named[f.name] = f.value
		fmt.Fprintf(&text, "%-20s %12s\n", f.name, strconv.FormatFloat(f.value, 'f', -1, 64))
	}
	if asJSON {
		return json.NewEncoder(out).Encode(named)
	}
	_, err := text.WriteTo(out)
	return err
}

// usage is what some processes have taken.
type usage struct {
	cpu      time.Duration
	resident int64
}

// readUsage reads /proc/PID/stat, whose fields after the name are described in proc(5).
func readUsage(pids []int) (u usage, err error) {
	const userField, systemField, residentField, tick = 11, 12, 21, 10 * time.Millisecond
	for _, pid := range pids {
		content, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
		if err != nil {
			return u, fmt.Errorf("--pids: %w", err)
		}
		fields := strings.Fields(string(content[bytes.LastIndexByte(content, ')')+1:]))
		var user, system, pages int64
		if len(fields) <= residentField {
			return u, fmt.Errorf("--pids: /proc/%d/stat is not Linux's", pid)
		}
		if _, err := fmt.Sscan(fields[userField]+" "+fields[systemField]+" "+fields[residentField], &user, &system, &pages); err != nil {
			return u, fmt.Errorf("--pids: /proc/%d/stat: %w", pid, err)
		}
		u.cpu += time.Duration(user+system) * tick
		u.resident += pages * int64(os.Getpagesize())
	}
	return u, nil
}

// reportUsage adds the broker's memory now, and its CPU time for each of so many operations.
func (r *run) reportUsage(operations uint64) error {
	if r.pids == nil {
		return nil
	}
	now, err := readUsage(r.pids)
	if err == nil {
		r.report.add("broker_memory_mib", float64(now.resident)/(1<<20))
		r.report.cpuEach(now.cpu-r.before.cpu, operations)
	}
	return err
}
