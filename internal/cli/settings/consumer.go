package settings

import (
	"math"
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

// consumerOptions translates the group and fetch settings.
func consumerOptions(t *table) ([]kgo.Opt, error) {
	var opts []kgo.Opt
	if e := t.get(keyClientID); e.value != "" {
		opts = append(opts, kgo.ClientID(e.value))
	}
	if e := t.get(keyRack); e.value != "" {
		opts = append(opts, kgo.Rack(e.value))
	}
	switch e := t.get(keyIsolation); strings.ToLower(e.value) {
	case "":
	case "read_committed":
		opts = append(opts, kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	case "read_uncommitted":
		opts = append(opts, kgo.FetchIsolationLevel(kgo.ReadUncommitted()))
	default:
		return nil, e.errorf("must be read_committed or read_uncommitted")
	}
	for _, translate := range []func(*table) ([]kgo.Opt, error){fetchOptions, sessionOptions, balancerOptions} {
		more, err := translate(t)
		if err != nil {
			return nil, err
		}
		opts = append(opts, more...)
	}
	return opts, nil
}

func fetchOptions(t *table) ([]kgo.Opt, error) {
	var opts []kgo.Opt
	for _, s := range []struct {
		key       string
		low, high int32
		options   func(int32) []kgo.Opt
	}{
		{keyFetchWait, 10, math.MaxInt32, func(n int32) []kgo.Opt { return []kgo.Opt{kgo.FetchMaxWait(millis(n))} }},
		{keyPartitionBytes, 1, math.MaxInt32, func(n int32) []kgo.Opt { return []kgo.Opt{kgo.FetchMaxPartitionBytes(n)} }},
		{keyFetchBytes, 1, 512 << 20, fetchMaxBytes},
		{keyMetadataAge, 10, 3_600_000, metadataMaxAge},
	} {
		n, err := number(t.get(s.key), s.low, s.high)
		if err != nil {
			return nil, err
		}
		if n != 0 {
			opts = append(opts, s.options(n)...)
		}
	}
	return opts, nil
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

func sessionOptions(t *table) ([]kgo.Opt, error) {
	session, err := number(t.get(keySession), 100, math.MaxInt32)
	if err != nil {
		return nil, err
	}
	heartbeat, err := number(t.get(keyHeartbeat), 1, math.MaxInt32)
	if err != nil {
		return nil, err
	}
	var opts []kgo.Opt
	if session != 0 {
		if heartbeat >= session {
			return nil, t.get(keyHeartbeat).errorf("must be less than %s (%d)", keySession, session)
		}
		if heartbeat == 0 && millis(session) <= defaultHeartbeat {
			heartbeat = session / 3
		}
		opts = append(opts, kgo.SessionTimeout(millis(session)))
	}
	if heartbeat != 0 {
		opts = append(opts, kgo.HeartbeatInterval(millis(heartbeat)))
	}
	return opts, nil
}

func balancerOptions(t *table) ([]kgo.Opt, error) {
	strategy := t.get(keyStrategy)
	var balancers []kgo.GroupBalancer
	for _, name := range splitList(strategy.value) {
		switch name[strings.LastIndexByte(name, '.')+1:] {
		case "range", "rangeassignor":
			balancers = append(balancers, kgo.RangeBalancer())
		case "roundrobin", "roundrobinassignor":
			balancers = append(balancers, kgo.RoundRobinBalancer())
		case "sticky", "stickyassignor":
			balancers = append(balancers, kgo.StickyBalancer())
		case "cooperative-sticky", "cooperativestickyassignor":
			balancers = append(balancers, kgo.CooperativeStickyBalancer())
		default:
			return nil, strategy.errorf("must list range, roundrobin, sticky or cooperative-sticky, or Java's classes for them")
		}
	}
	var opts []kgo.Opt
	if len(balancers) > 0 {
		opts = append(opts, kgo.Balancers(balancers...))
	}

	switch e := t.get(keyGroupProtocol); strings.ToLower(e.value) {
	case "", "classic":
	case "consumer":
		// franz-go would use the classic protocol, and not say so.
		if len(balancers) > 0 && balancers[0].ProtocolName() == "roundrobin" {
			return nil, strategy.errorf("%s=consumer has no roundrobin; use range or sticky", keyGroupProtocol)
		}
		opts = append(opts, kgo.ServerSideBalancer())
	default:
		return nil, e.errorf("must be classic or consumer")
	}
	return opts, nil
}

func offsetReset(t *table) (string, error) {
	e := t.get(keyOffsetReset)
	switch strings.ToLower(e.value) {
	case "":
		return "", nil
	case "earliest", "smallest", "beginning":
		return "earliest", nil
	case "latest", "largest", "end":
		return "latest", nil
	}
	return "", e.errorf("must be earliest or latest; it applies only where there is no commit, and an offset outside the log is an error either way")
}

// number returns 0 for an entry that was not given; low is at least 1.
func number(e entry, low, high int32) (int32, error) {
	if e.value == "" {
		return 0, nil
	}
	n, err := strconv.ParseInt(e.value, 10, 32)
	if err != nil || n < int64(low) || n > int64(high) {
		return 0, e.errorf("must be a whole number from %d to %d, with no unit or comment", low, high)
	}
	return int32(n), nil
}

func millis(n int32) time.Duration { return time.Duration(n) * time.Millisecond }

// splitList returns the lower-cased items of a comma-separated value.
func splitList(value string) []string {
	return strings.FieldsFunc(strings.ToLower(value), func(r rune) bool { return r == ',' || unicode.IsSpace(r) })
}
