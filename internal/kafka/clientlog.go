package kafka

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

// ClientLog sends franz-go's log to slog, a level lower than franz-go has it: the client
// logs every step of a rebalance at Info, and recovers from most of what it calls an error.
func ClientLog(log *slog.Logger) kgo.Logger { return clientLog{log} }

type clientLog struct{ log *slog.Logger }

func (clientLog) slogLevel(level kgo.LogLevel) slog.Level {
	switch level {
	case kgo.LogLevelError, kgo.LogLevelWarn:
		return slog.LevelWarn
	case kgo.LogLevelInfo:
		return slog.LevelDebug
	default:
		return slog.LevelDebug - 4
	}
}

func (l clientLog) Level() kgo.LogLevel {
	level := kgo.LogLevelDebug
	for level > kgo.LogLevelNone && !l.log.Enabled(context.Background(), l.slogLevel(level)) {
		level--
	}
	return level
}

// routine has the beginnings of warnings that a healthy member causes. The first is about offsets that
// franz-go would track for a client that fetches. The consumer reports a refused commit itself, if it matters.
var routine = []string{"received an OffsetCommitResponse after", "unable to commit offset for", "leaving group as a static member"}

func (l clientLog) Log(level kgo.LogLevel, msg string, keyvals ...any) {
	if slices.ContainsFunc(routine, func(start string) bool { return strings.HasPrefix(msg, start) }) {
		level = max(level, kgo.LogLevelInfo)
	}
	for _, v := range keyvals {
		// We cancel requests on purpose, on every revoke and close.
		if err, ok := v.(error); ok && (errors.Is(err, context.Canceled) || errors.Is(err, kgo.ErrClientClosed)) {
			level = max(level, kgo.LogLevelInfo)
		}
	}
	// franz-go's attributes go in a group, since some have the same names as ours.
	l.log.Log(context.Background(), l.slogLevel(level), msg, slog.Group("kgo", keyvals...))
}
