package core_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/feature"
)

func TestGateNamesTheNodesThatAreBehindUntilTheLevelRises(t *testing.T) {
	r := start(t)
	refusal, _ := errors.AsType[*amqp.Error](r.Require(feature.Safekeeping, "redriving parked messages"))
	if refusal == nil || refusal.Code != amqp.PreconditionFailed ||
		!strings.HasPrefix(refusal.Text, "redriving parked messages needs feature level 2") || !strings.HasSuffix(refusal.Text, ": n1, n2") {
		t.Fatalf("the refusal is %v", refusal)
	}
	_, err := r.Commit(t.Context(), &topology.RaiseLevel{Level: feature.Safekeeping})
	must(t, err)
	must(t, r.Require(feature.Safekeeping, "redriving parked messages"))
}
