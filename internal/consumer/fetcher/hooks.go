package fetcher

import (
	"context"

	"github.com/twmb/franz-go/pkg/kgo"
)

// hooks are the user's hooks that franz-go's own fetch loop would call.
type hooks struct {
	batch      []kgo.HookFetchBatchRead
	buffered   []kgo.HookFetchRecordBuffered
	unbuffered []kgo.HookFetchRecordUnbuffered
	poll       []kgo.HookPollStart
}

func hooksOf(client *kgo.Client) hooks {
	all, _ := client.OptValue(kgo.WithHooks).([]kgo.Hook)
	return hooks{only[kgo.HookFetchBatchRead](all), only[kgo.HookFetchRecordBuffered](all), only[kgo.HookFetchRecordUnbuffered](all), only[kgo.HookPollStart](all)}
}

func only[H kgo.Hook](all []kgo.Hook) (some []H) {
	for _, hook := range all {
		if h, ok := hook.(H); ok {
			some = append(some, h)
		}
	}
	return some
}

func (hs *hooks) fetched(broker kgo.BrokerMetadata, id sourceID, got run) {
	for _, h := range hs.batch {
		for _, m := range got.batches {
			h.OnFetchBatchRead(broker, id.topic, id.partition, m)
		}
	}
	for _, h := range hs.buffered {
		for _, r := range got.Records {
			h.OnFetchRecordBuffered(r)
		}
	}
}

// PollBegins tells the hooks that a poll is starting. No lock may be held.
func (r *Reader) PollBegins(ctx context.Context) {
	for _, h := range r.f.cfg.Settings.hooks.poll {
		h.OnPollStart(ctx)
	}
}

// Unbuffers reports whether there is a hook for Unbuffer to tell.
func (r *Reader) Unbuffers() bool { return len(r.f.cfg.Settings.hooks.unbuffered) > 0 }

// Unbuffer tells the hooks of records that go to the holder, or are dropped. No lock may be held.
func (r *Reader) Unbuffer(records []*kgo.Record, polled bool) {
	for _, h := range r.f.cfg.Settings.hooks.unbuffered {
		for _, record := range records {
			h.OnFetchRecordUnbuffered(record, polled)
		}
	}
}
