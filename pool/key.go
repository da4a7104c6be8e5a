package pool

import (
	"cmp"
	"fmt"

	"github.com/klease-io/klease/internal/consumer"
	"github.com/klease-io/klease/lease"
)

// A Key names a consumer by its Topic, its Group and its Cluster's bootstrap list.
type Key = lease.Key

func canonical(key Key, chosen bool) (consumer.Key, error) {
	check := consumer.Canonical
	if chosen {
		check = consumer.CanonicalChosen
	}
	k, err := check(consumer.Key(key))
	if err != nil {
		return k, fmt.Errorf("pool: bad key: %w", err)
	}
	return k, nil
}

func describe(key consumer.Key) string {
	return fmt.Sprintf("topic %q, group %q on %s", key.Topic, key.Group, key.Cluster)
}

func compareKeys(a, b consumer.Key) int {
	return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Group, b.Group), cmp.Compare(a.Cluster, b.Cluster))
}
