package retry

import (
	"crypto/sha256"
	"fmt"
	"strconv"
	"strings"
	"time"
)

const maxTopicBytes = 249

// An owner is a group as the reader of one source topic. The names of its other topics follow from it.
type owner struct{ topic, group string }

func (o owner) replayTopic() string { return o.name("replay") }

func (o owner) retryTopic(delay time.Duration) string {
	return o.name("retry-" + strconv.FormatInt(delay.Milliseconds(), 10))
}

// name returns <topic>-<group>-<suffix>. Where that is no legal name, a hash keeps apart the
// owners that mending it would confuse. Illegal characters become "_" and the name is cut to fit, so
// group billing/eu on orders has orders-billing_eu-848d024aa6568ac9-dlt.
func (o owner) name(suffix string) string {
	stem := o.topic + "-" + o.group
	if name := stem + "-" + suffix; legalTopic(name) {
		return name
	}
	sum := sha256.Sum256([]byte(o.topic + "/" + o.group))
	tail := fmt.Sprintf("-%x-%s", sum[:8], suffix)
	stem = strings.Map(legalRune, stem)
	return stem[:min(len(stem), maxTopicBytes-len(tail))] + tail
}

// groupFor names the group that reads one of the owner's other topics. As a group of its own it
// shares neither rebalances nor instance IDs with the source's, and a prefix ACL covers both.
func (o owner) groupFor(topic string) string { return o.group + "/" + topic }

// isNamesake reports whether other is another owner with the same topics, as ("a-b", "c") is to ("a", "b-c").
func (o owner) isNamesake(other owner) bool {
	return other != o && other.topic+"-"+other.group == o.topic+"-"+o.group
}

func legalTopic(name string) bool {
	return name != "" && name != "." && name != ".." && len(name) <= maxTopicBytes && strings.Map(legalRune, name) == name
}

// legalRune returns r if a topic's name may hold it, or else an underscore.
func legalRune(r rune) rune {
	if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '.' || r == '-' {
		return r
	}
	return '_'
}
