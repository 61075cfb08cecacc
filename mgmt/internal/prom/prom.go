// Package prom serves a node's metrics to Prometheus.
//
// Nothing is counted here. Each scrape takes one reading of the node and names
// its numbers: as RabbitMQ does where it has them, so that its dashboards
// work, and as warren_* where it does not.
package prom

import (
	"net/http"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/internal/meter"
)

const maxScrapes = 4

// Handler answers at path, path/per-object and path/detailed.
func Handler(read func() admin.Metrics, path string, perObject bool) http.Handler {
	path = strings.TrimSuffix("/"+strings.Trim(path, "/"), "/")
	process := []prometheus.Collector{collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{})}
	scrapes := make(chan struct{}, maxScrapes)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s := &scrape{descriptions: map[string]*prometheus.Desc{}}
		sources := append([]prometheus.Collector{s}, process...)
		switch strings.TrimSuffix(r.URL.Path, "/") {
		case path:
			s.collect = func() { s.node(read(), perObject) }
		case path + "/per-object":
			s.collect = func() { s.node(read(), true) }
		case path + "/detailed":
			s.collect = func() { s.detailed(read(), r.URL.Query()["family"], r.URL.Query()["vhost"]) }
			sources = sources[:1]
		default:
			http.NotFound(w, r)
			return
		}
		select {
		case scrapes <- struct{}{}:
			defer func() { <-scrapes }()
		case <-r.Context().Done():
			return
		}
		registry := prometheus.NewRegistry()
		registry.MustRegister(sources...)
		promhttp.HandlerFor(registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError}).ServeHTTP(w, r)
	})
}

// scrape is the collector of one request.
type scrape struct {
	collect func()
	out     chan<- prometheus.Metric
	// infix keeps the series of /detailed apart from those that they add up to.
	infix        string
	descriptions map[string]*prometheus.Desc
}

// Describe sends nothing, which makes this an unchecked collector.
func (s *scrape) Describe(chan<- *prometheus.Desc) {}

func (s *scrape) Collect(out chan<- prometheus.Metric) {
	s.out = out
	s.collect()
}

// describe takes labels as name, value, name, value, and returns the values.
// A name that does not start with warren_ is one of RabbitMQ's.
func (s *scrape) describe(name, help string, labels []string) (*prometheus.Desc, []string) {
	var names, values []string
	for pair := range slices.Chunk(labels, 2) {
		names, values = append(names, pair[0]), append(values, strings.ToValidUTF8(pair[1], "\uFFFD"))
	}
	description := s.descriptions[name]
	if description == nil {
		full := "rabbitmq_" + s.infix + name
		if own, ours := strings.CutPrefix(name, "warren_"); ours {
			full = "warren_" + s.infix + own
		}
		description = prometheus.NewDesc(full, help, names, nil)
		s.descriptions[name] = description
	}
	return description, values
}

// value sends a counter if the name ends in _total, and a gauge otherwise.
func (s *scrape) value(name, help string, value float64, labels ...string) {
	kind := prometheus.GaugeValue
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	description, values := s.describe(name, help, labels)
	s.out <- prometheus.MustNewConstMetric(description, kind, value, values...)
}

func (s *scrape) count(name, help string, value int64, labels ...string) {
	s.value(name, help, float64(value), labels...)
}

func (s *scrape) flag(name, help string, set bool, labels ...string) {
	value := 0.0
	if set {
		value = 1
	}
	s.value(name, help, value, labels...)
}

func (s *scrape) histogram(name, help string, h meter.Histogram, labels ...string) {
	buckets := map[float64]uint64{}
	for i, bound := range h.Bounds {
		buckets[bound] = h.Within[i]
	}
	description, values := s.describe(name, help, labels)
	s.out <- prometheus.MustNewConstHistogram(description, h.Count, h.Sum, buckets, values...)
}
