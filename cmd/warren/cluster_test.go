//go:build unix

package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/warrenmq/warren/broker/admin"
)

func TestEmptyNodeWithAPeerPortFoundsAClusterOnceItIsTold(t *testing.T) {
	t.Parallel()
	m := newMachine(t, "WARREN_CLUSTER_SECRET=the cluster's secret")
	m.fails(1, "with --data", "cluster", "found", "--url", "http://127.0.0.1:1")
	wantText(t, m.ok("cluster", "found"), filepath.Join(filepath.Base(m.dir), "data")+" may found a new cluster")
	n := m.serve(append(strings.Fields(onlyAMQP), "--node=n0", "--cluster=127.0.0.1:0")...)
	wantText(t, n.ok("cluster", "status"), "Feature level 2\n", "n0")
	n.fails(1, "belongs to a cluster already", "cluster", "found")
}

func TestStatusNamesTheNodesThatAnUpgradeWaitsFor(t *testing.T) {
	status := admin.ClusterStatus{FeatureStatus: admin.FeatureStatus{FeatureLevel: 1, NewestFeatureLevel: 2, NodesBehind: []string{"n1", "n2"}}}
	wantText(t, describeCluster(status), "Feature level 1; level 2 waits for nodes that are older or unreachable: n1, n2")
}
