package cluster

import (
	"context"
	"fmt"
	"log/slog"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/events"
	"github.com/klease-io/klease/internal/perturb"
)

// An opening has no deadline while its cluster is paced, so another cluster's pace must not count.
func TestABrokersComplaintPacesItsOwnClusterAlone(t *testing.T) {
	set := NewSet(Config{Events: new(events.Recorder), Context: t.Context(), Log: slog.New(slog.DiscardHandler), Perturb: func() perturb.Hook { return nil }})
	open := func(seeds string, own ...kgo.Opt) *Cluster {
		c, err := set.Open(t.Context(), seeds, func(context.Context) ([]kgo.Opt, error) { return nil, nil }, own)
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(c.Release)
		return c
	}
	strict, apart, other := open("127.0.0.1:1"), open("127.0.0.1:1", kgo.ClientID("apart")), open("127.0.0.1:2")
	strict.template.pacer.OnBrokerConnect(kgo.BrokerMetadata{}, 0, nil, fmt.Errorf("Too many connects: %w", kerr.SaslAuthenticationFailed))
	if got := [3]bool{strict.Paced(), apart.Paced(), other.Paced()}; got != [3]bool{true, true, false} {
		t.Errorf("paced: %v", got)
	}
}
