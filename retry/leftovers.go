package retry

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

// planLeftovers adds a stage for each topic of a delay that was taken out of Delays while records waited there.
func (r *runner) planLeftovers(ctx context.Context, client *kgo.Client) error {
	ctx, cancel := context.WithTimeout(ctx, adminTimeout)
	defer cancel()
	admin := kadm.NewClient(client)
	topics, err := admin.ListTopics(ctx)
	if err != nil {
		return fmt.Errorf("retry: listing topics: %w", err)
	}
	for _, topic := range slices.Sorted(maps.Keys(topics)) {
		millis, err := strconv.ParseInt(topic[strings.LastIndex(topic, "-")+1:], 10, 64)
		delay := time.Duration(millis) * time.Millisecond
		if err != nil || topic != r.owner.retryTopic(delay) || topic == r.cfg.DeadLetterTopic || r.stageOf(topic) != nil {
			continue
		}
		waiting, err := hasUnread(ctx, admin, topic, r.owner.groupFor(topic))
		if err != nil {
			return fmt.Errorf("retry: looking for records that wait in topic %q: %w", topic, err)
		}
		if waiting {
			r.log.Info("also reading the topic of a delay that is no longer in Delays, since records wait there", "name", topic)
			r.stages = append(r.stages, &stage{topic: topic, attempt: r.cfg.Attempts + 1, delay: delay, leftover: true})
		}
	}
	return nil
}

// hasUnread takes old records with no commit for handled, since Kafka forgets the commits of a group that is no longer used.
func hasUnread(ctx context.Context, admin *kadm.Client, topic, group string) (unread bool, _ error) {
	commits, err := admin.FetchOffsets(ctx, group)
	if err != nil && !errors.Is(err, kerr.GroupIDNotFound) {
		return false, err
	}
	since := time.UnixMilli(0)
	if len(commits[topic]) == 0 {
		since = time.Now().Add(-minRetention)
	}
	ends, endsErr := admin.ListEndOffsets(ctx, topic)
	firsts, err := admin.ListOffsetsAfterMilli(ctx, since.UnixMilli(), topic)
	for partition, end := range ends[topic] {
		unread = unread || max(firsts[topic][partition].Offset, commits[topic][partition].At) < end.Offset
	}
	return unread, errors.Join(endsErr, err, commits.Error(), ends.Error(), firsts.Error())
}
