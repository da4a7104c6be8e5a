package settings

import (
	"cmp"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/twmb/franz-go/pkg/kgo"
)

// franz-go's defaults. A setting that it would refuse beside one of these moves that one too.
const (
	defaultHeartbeat      = 3 * time.Second
	defaultMetadataMinAge = 5 * time.Second
	defaultMaxReadBytes   = 100 << 20
)

// The most that franz-go takes. Both settings are upper bounds, so less than was asked for honours them.
const (
	maxFetchBytes  = 512 << 20
	maxMetadataAge = 3_600_000
)

// consumerOptions translates the group and fetch settings.
func consumerOptions(t *table) []kgo.Opt {
	var opts []kgo.Opt
	if e := t.get(keyClientID); e.value != "" {
		opts = append(opts, kgo.ClientID(e.value))
	}
	if e := t.get(keyInstanceID); e.value != "" {
		opts = append(opts, kgo.InstanceID(e.value))
	}
	if e := t.get(keyRack); e.value != "" {
		opts = append(opts, kgo.Rack(e.value))
	}
	if strings.EqualFold(t.get(keyMetricsPush).value, "false") {
		opts = append(opts, kgo.DisableClientMetrics())
	}
	switch e := t.get(keyIsolation); strings.ToLower(e.value) {
	case "":
	case "read_committed":
		opts = append(opts, kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	case "read_uncommitted":
		opts = append(opts, kgo.FetchIsolationLevel(kgo.ReadUncommitted()))
	default:
		t.failf(e, "must be read_committed or read_uncommitted")
	}
	return slices.Concat(opts, fetchOptions(t), sessionOptions(t), balancerOptions(t))
}

func fetchOptions(t *table) []kgo.Opt {
	var opts []kgo.Opt
	wait := t.number(keyFetchWait, 10)
	if n := t.number(keyFetchMinBytes, 0); n > 1 {
		// Whoever chose n had the peers' wait in mind, not franz-go's five seconds.
		opts, wait = append(opts, kgo.FetchMinBytes(n)), cmp.Or(wait, 500)
	}
	if wait != 0 {
		opts = append(opts, kgo.FetchMaxWait(millis(wait)))
	}
	if n := t.number(keyPartitionBytes, 1); n != 0 {
		opts = append(opts, kgo.FetchMaxPartitionBytes(n))
	}
	if n := t.number(keyFetchBytes, 1); n != 0 {
		opts = append(opts, fetchMaxBytes(min(n, maxFetchBytes))...)
	}
	age := t.number(keyMetadataAge, 10)
	// librdkafka refreshes at this interval, which -1 turns off, and at the latest when the age is reached.
	if n := max(t.number(keyRefresh, -1), 0); n != 0 && (age == 0 || n < age) {
		age = max(n, 10)
	}
	if age != 0 {
		opts = append(opts, metadataMaxAge(min(age, maxMetadataAge))...)
	}
	return opts
}

func fetchMaxBytes(n int32) []kgo.Opt {
	opts := []kgo.Opt{kgo.FetchMaxBytes(n)}
	// A response can be longer than the limit that was asked for.
	if 2*n > defaultMaxReadBytes {
		opts = append(opts, kgo.BrokerMaxReadBytes(2*n))
	}
	return opts
}

func metadataMaxAge(n int32) []kgo.Opt {
	opts := []kgo.Opt{kgo.MetadataMaxAge(millis(n))}
	if millis(n) < defaultMetadataMinAge {
		opts = append(opts, kgo.MetadataMinAge(min(millis(n), 250*time.Millisecond)))
	}
	return opts
}

func sessionOptions(t *table) []kgo.Opt {
	session, heartbeat := t.number(keySession, 100), t.number(keyHeartbeat, 1)
	var opts []kgo.Opt
	if session != 0 {
		if heartbeat >= session {
			t.failf(t.get(keyHeartbeat), "must be less than %s (%d)", keySession, session)
			return nil
		}
		if heartbeat == 0 && millis(session) <= defaultHeartbeat {
			heartbeat = session / 3
		}
		opts = append(opts, kgo.SessionTimeout(millis(session)))
	}
	if heartbeat != 0 {
		opts = append(opts, kgo.HeartbeatInterval(millis(heartbeat)))
	}
	return opts
}

func balancerOptions(t *table) []kgo.Opt {
	var opts []kgo.Opt
	balancers, remote := listedBalancers(t), t.get(keyRemoteAssignor)
	switch e := t.get(keyGroupProtocol); strings.ToLower(e.value) {
	case "", "classic":
		if remote.value != "" {
			t.warnf(remote, "unused without %s=consumer", keyGroupProtocol)
		}
	case "consumer":
		opts = append(opts, kgo.ServerSideBalancer())
		// franz-go names the broker's assignor after its first balancer.
		switch strings.ToLower(remote.value) {
		case "":
		case "uniform":
			balancers = []kgo.GroupBalancer{kgo.CooperativeStickyBalancer()}
		case "range":
			balancers = []kgo.GroupBalancer{kgo.RangeBalancer()}
		default:
			t.warnf(remote, "only uniform and range can be asked for, so this is ignored")
		}
		// franz-go would use the classic protocol, and not say so.
		if len(balancers) > 0 && balancers[0].ProtocolName() == "roundrobin" {
			t.failf(t.get(keyStrategy), "%s=consumer has no roundrobin; use range or sticky", keyGroupProtocol)
		}
	default:
		t.failf(e, "must be classic or consumer")
	}
	if len(balancers) > 0 {
		opts = append(opts, kgo.Balancers(balancers...))
	}
	return opts
}

func listedBalancers(t *table) (balancers []kgo.GroupBalancer) {
	e := t.get(keyStrategy)
	for _, name := range splitList(e.value) {
		switch simpleName(name) {
		case "range", "rangeassignor":
			balancers = append(balancers, kgo.RangeBalancer())
		case "roundrobin", "roundrobinassignor":
			balancers = append(balancers, kgo.RoundRobinBalancer())
		case "sticky", "stickyassignor":
			balancers = append(balancers, kgo.StickyBalancer())
		case "cooperative-sticky", "cooperativestickyassignor":
			balancers = append(balancers, kgo.CooperativeStickyBalancer())
		default:
			t.failf(e, "must list range, roundrobin, sticky or cooperative-sticky, or Java's classes for them")
			return nil
		}
	}
	return balancers
}

func offsetReset(t *table) (where string, age time.Duration) {
	e := t.get(keyOffsetReset)
	switch value := strings.ToLower(e.value); value {
	case "":
	case "earliest", "smallest", "beginning":
		return "earliest", 0
	case "latest", "largest", "end":
		return "latest", 0
	default:
		text, byDuration := strings.CutPrefix(value, "by_duration:")
		age, ok := parseISODuration(strings.TrimSpace(text))
		switch {
		case !byDuration:
			t.failf(e, "must be earliest or latest, or by_duration:PT1H; it applies only where there is no segment, and an offset outside the log is an error either way")
		case !ok:
			t.failf(e, "must give weeks, days, hours, minutes or seconds in ISO 8601, as by_duration:P7D and by_duration:PT1H30M do")
		case age == 0:
			return "latest", 0
		default:
			return "", age
		}
	}
	return "", 0
}

var isoDuration = regexp.MustCompile(`^p(?:(\d{1,4})w)?(?:(\d{1,5})d)?(?:t((?:\d+h)?(?:\d+m)?(?:\d+(?:[.,]\d*)?s)?))?$`)

// parseISODuration takes, in lower case, what java.time.Duration does, but no signs, and weeks too.
func parseISODuration(text string) (time.Duration, bool) {
	match := isoDuration.FindStringSubmatch(text)
	if match == nil || text == "p" || strings.HasSuffix(text, "t") {
		return 0, false
	}
	weeks, _ := strconv.Atoi(match[1]) // A part that is left out counts as zero.
	days, _ := strconv.Atoi(match[2])
	d, err := time.ParseDuration(fmt.Sprintf("%dh%s", 24*(7*weeks+days), strings.ReplaceAll(match[3], ",", ".")))
	return d, err == nil
}

// number returns 0 for a key that was not given, or is wrong.
func (t *table) number(key string, low int32) int32 {
	e := t.get(key)
	if e.value == "" {
		return 0
	}
	n, err := strconv.ParseInt(e.value, 10, 32)
	if err != nil || n < int64(low) {
		t.failf(e, "must be a whole number from %d to %d, with no unit or comment", low, math.MaxInt32)
		return 0
	}
	return int32(n)
}

// simpleName drops a Java class's package, which shaded jars change.
func simpleName(class string) string { return class[strings.LastIndexByte(class, '.')+1:] }

func millis(n int32) time.Duration { return time.Duration(n) * time.Millisecond }

// splitList returns the lower-cased items of a comma-separated value.
func splitList(value string) []string {
	return strings.FieldsFunc(strings.ToLower(value), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}
