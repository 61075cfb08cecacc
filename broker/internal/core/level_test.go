package core_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/internal/refusal"
)

func TestGateNamesTheNodesThatAreBehindUntilTheLevelRises(t *testing.T) {
	r := start(t)
	refused, _ := errors.AsType[*refusal.Error](r.Require(feature.Safekeeping, "redriving parked messages"))
	if refused == nil || refused.Kind != refusal.Invalid ||
		!strings.HasPrefix(refused.Text, "redriving parked messages needs feature level 2") || !strings.HasSuffix(refused.Text, ": n1, n2") {
		t.Fatalf("the refusal is %v", refused)
	}
	_, err := r.Commit(t.Context(), &topology.RaiseLevel{Level: feature.Safekeeping})
	must(t, err)
	must(t, r.Require(feature.Safekeeping, "redriving parked messages"))
}
