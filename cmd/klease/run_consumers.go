package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/cli/fair"
	"github.com/klease-io/klease/internal/cli/settings"
	"github.com/klease-io/klease/internal/cli/topics"
	"github.com/klease-io/klease/lease"
	"github.com/klease-io/klease/pool"
)

func clusterOf(s *settings.Settings) topics.Cluster {
	return topics.Cluster{Brokers: s.Brokers, Options: func(ctx context.Context) ([]kgo.Opt, error) {
		if err := s.Prepare(ctx); err != nil {
			return nil, err
		}
		return s.Options()
	}}
}

// adjustConsumers has a topic that appears later read from its beginning, and processes share several topics evenly.
func adjustConsumers(s *settings.Settings, keeper *topics.Keeper, several bool) func(pool.Key, *pool.ConsumerConfig) {
	process := cmp.Or(s.InstanceID, rand.Text())
	listed, brokerAssigns := assignors(s)
	return func(key pool.Key, cfg *pool.ConsumerConfig) {
		// Earliest is not committed, so after a crash the topic would be one of the first, and get --start.
		if keeper.IsLate(key.Topic) && cfg.Start != lease.Earliest() {
			cfg.Start = lease.At(time.UnixMilli(0))
		}
		switch {
		case brokerAssigns: // A balancer of ours would turn KIP-848 off.
		case len(listed) > 0:
			cfg.Options = append(cfg.Options, fair.Remembering(listed...))
		case several:
			cfg.Options = append(cfg.Options, fair.Balancers(process))
		default:
			cfg.Options = append(cfg.Options, fair.Remembering(kgo.CooperativeStickyBalancer()))
		}
	}
}

// assignors returns those that the settings list, and whether they ask for KIP-848.
func assignors(s *settings.Settings) (listed []kgo.GroupBalancer, serverSide bool) {
	options, _ := s.Options() // Any error comes again when a consumer is opened.
	unset := []kgo.GroupBalancer{kgo.RangeBalancer()}
	client, err := kgo.NewClient(slices.Concat([]kgo.Opt{kgo.Balancers(unset...), kgo.SeedBrokers(strings.Split(s.Brokers, ",")...)}, options)...)
	if err != nil {
		return nil, false
	}
	defer client.Close()
	listed, _ = client.OptValue(kgo.Balancers).([]kgo.GroupBalancer)
	if &listed[0] == &unset[0] {
		listed = nil
	}
	serverSide, _ = client.OptValue(kgo.ServerSideBalancer).(bool)
	return listed, serverSide
}
