package pool

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"unicode/utf8"

	"github.com/klease-io/klease/internal/brokers"
	"github.com/klease-io/klease/internal/consumer"
	"github.com/klease-io/klease/lease"
)

// A Key names a consumer by its Topic, its Group and its Cluster's bootstrap list.
type Key = lease.Key

// maxGroupBytes is the longest group name that franz-go sends.
const maxGroupBytes = 16382

var legalTopic = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)

// canonical checks a key and returns the one spelling of it.
func canonical(key Key) (consumer.Key, error) {
	switch {
	case key.Topic == "":
		return consumer.Key{}, errors.New("pool: the key has no topic")
	case key.Group == "":
		return consumer.Key{}, errors.New("pool: the key has no group")
	case !legalTopic.MatchString(key.Topic) || key.Topic == "." || key.Topic == "..":
		return consumer.Key{}, fmt.Errorf(`pool: %.300q is not a legal topic name: up to 249 letters, digits, ".", "_" and "-"`, key.Topic)
	case len(key.Group) > maxGroupBytes || !utf8.ValidString(key.Group):
		return consumer.Key{}, fmt.Errorf("pool: %.300q is not a legal group name: up to %d bytes of UTF-8", key.Group, maxGroupBytes)
	}
	list, err := brokers.Parse(key.Cluster)
	if err != nil {
		return consumer.Key{}, fmt.Errorf("pool: the key's cluster: %w", err)
	}
	return consumer.Key{Topic: key.Topic, Group: key.Group, Cluster: list.String()}, nil
}

func describe(key consumer.Key) string {
	return fmt.Sprintf("topic %q, group %q on %s", key.Topic, key.Group, key.Cluster)
}

func compareKeys(a, b consumer.Key) int {
	return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Group, b.Group), cmp.Compare(a.Cluster, b.Cluster))
}
