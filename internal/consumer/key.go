package consumer

import (
	"errors"
	"fmt"
	"regexp"
	"unicode/utf8"

	"github.com/klease-io/klease/internal/brokers"
	"github.com/klease-io/klease/internal/consumer/journal"
)

// A Key names a consumer, in the form that Canonical gives.
type Key = journal.Key

// maxGroupBytes is the longest group name that franz-go sends.
const maxGroupBytes = 16382

var legalTopic = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)

// Canonical checks a key and returns it with its bootstrap list in canonical form. That list has no
// credentials, so it is safe to print. A legal topic is also a safe folder name.
func Canonical(key Key) (Key, error) { return canonical(key, true) }

// CanonicalChosen is Canonical for chosen partitions, which need no group.
func CanonicalChosen(key Key) (Key, error) { return canonical(key, false) }

func canonical(key Key, needsGroup bool) (Key, error) {
	switch {
	case key.Topic == "":
		return Key{}, errors.New("the topic is empty")
	case key.Group == "" && needsGroup:
		return Key{}, errors.New("the group is empty")
	case !legalTopic.MatchString(key.Topic) || key.Topic == "." || key.Topic == "..":
		return Key{}, fmt.Errorf(`%.300q is not a legal topic name: up to 249 letters, digits, ".", "_" and "-"`, key.Topic)
	case len(key.Group) > maxGroupBytes || !utf8.ValidString(key.Group):
		return Key{}, fmt.Errorf("%.300q is not a legal group name: up to %d bytes of UTF-8", key.Group, maxGroupBytes)
	}
	list, err := brokers.Parse(key.Cluster)
	if err != nil {
		return Key{}, fmt.Errorf("the cluster: %w", err)
	}
	key.Cluster = list.String()
	return key, nil
}
