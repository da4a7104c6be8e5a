package consumer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/backoff"
	"github.com/klease-io/klease/internal/kafka"
	"github.com/klease-io/klease/internal/output"
)

// A census keeps a builder's member out of a group in which the topic goes to another output, since
// each output would get only some of the partitions. It is taken before the member joins. Two that
// join at once both pass that, so it is taken again after each assignment, and the later one leaves.
type census struct {
	c        *Consumer
	clientID string // the user's, without the output

	// The consumer's mutex guards the rest.
	writer   output.Writer // zero unless the latest lease was a builder's
	due      bool
	running  bool
	warnedOf string // the client ID of the last stranger
}

// leasedLocked follows the output of the lease that begins.
func (s *census) leasedLocked(to *output.Output) {
	switch {
	case to == nil && s.writer.ID != "":
		s.writer = output.Writer{}
	case to != nil && *to != s.writer.Output:
		s.writer = output.Writer{Output: *to, Since: time.Now().UnixMilli()}
		s.takeLocked()
	}
}

// An Applicant is a builder's consumer that is about to use its group.
type Applicant struct {
	Key    Key
	Output output.Output
	Client *kgo.Client

	// Unless it has chosen its partitions: the user's client ID, and the members that read its topic and name no output.
	ClientID  string
	Strangers []kafka.Member
}

// admit is the census before joining, and then the word of Config.Admit.
func (s *census) admit(ctx context.Context) error {
	c, key := s.c, s.c.cfg.Key
	if s.writer.ID == "" {
		return nil
	}
	var found output.Census
	if c.cfg.Choice == nil {
		brief, cancel := context.WithTimeout(ctx, admitTimeout)
		defer cancel()
		found, _ = s.count(brief, s.writer, false) // If the coordinator does not answer, that is for the next census to wait out.
	}
	if err := found.Conflict(key.Group, key.Topic, s.writer.Output); err != nil || c.cfg.Admit == nil {
		return err
	}
	return c.cfg.Admit(ctx, Applicant{key, s.writer.Output, c.member.Client(), s.clientID, found.Strangers})
}

// takeLocked has a census taken in the background, after any that is under way.
func (s *census) takeLocked() {
	if s.writer.ID == "" || s.c.cfg.Choice != nil || !s.c.ownership.joined {
		return
	}
	if s.due = true; !s.running {
		s.running = true
		s.c.goLocked(s.run)
	}
}

func (s *census) run() {
	c := s.c
	var sharedSince time.Time
	c.mu.Lock()
	defer c.unlock()
	for tries := 0; s.due && s.writer.ID != "" && c.broken == nil && c.ctx.Err() == nil; tries++ {
		writer := s.writer
		s.due = false
		c.unlock()
		if tries > 0 {
			_ = backoff.Sleep(c.ctx, requestBackoff.Delay(tries))
		}
		found, err := s.count(c.ctx, writer, true)
		c.mu.Lock()
		conflict := found.Conflict(c.cfg.Key.Group, c.cfg.Key.Topic, writer.Output)
		switch {
		case writer != s.writer:
		case kafka.Refused(err):
			c.later = append(c.later, func() { c.log.Warn("cannot see whether another output shares the group", "error", err) })
		case conflict == nil:
			if err != nil || found.Unsure {
				s.due = true
				break
			}
			sharedSince = time.Time{}
			s.warnOfStrangersLocked(found.Strangers)
		case found.CameLater(writer.Output) || !sharedSince.IsZero() && time.Since(sharedSince) > rivalPatience:
			c.broken, c.lastErr = conflict, conflict
			c.wakeLocked()
		case sharedSince.IsZero():
			sharedSince, s.due, c.lastErr = time.Now(), true, conflict
			c.later = append(c.later, func() {
				c.log.Warn("another output has joined the group; waiting for it to leave", "output", found.Rivals[0].String())
			})
		default:
			s.due = true
		}
	}
	s.running = false
}

// warnOfStrangersLocked passes over a member with our own client ID, which is most likely a builder that has not named its output yet.
func (s *census) warnOfStrangersLocked(strangers []kafka.Member) {
	i := slices.IndexFunc(strangers, func(m kafka.Member) bool { return m.ClientID != s.clientID })
	if c := s.c; i >= 0 && strangers[i].ClientID != s.warnedOf {
		s.warnedOf = strangers[i].ClientID
		c.later = append(c.later, func() {
			c.log.Warn("another program is in the group, and its partitions are not stored until it leaves", "client_id", strangers[i].ClientID)
		})
	}
}

var errOutdated = errors.New("the group's description does not have this member yet")

// count leaves out this member, and the static one whose place it takes.
func (s *census) count(ctx context.Context, writer output.Writer, joined bool) (output.Census, error) {
	c, key := s.c, s.c.cfg.Key
	brief, cancel := context.WithTimeout(ctx, kafka.RequestTimeout)
	defer cancel()
	self := c.member.ID()
	group, err := c.member.Describe(brief)
	if _, ok := group.Member(self); err == nil && joined && !ok {
		err = errOutdated
	}
	if err != nil {
		return output.Census{}, fmt.Errorf("describing group %q: %w", key.Group, err)
	}
	instance, _ := c.member.Client().OptValue(kgo.InstanceID).(string)
	group.Members = slices.DeleteFunc(slices.Clone(group.Members), func(m kafka.Member) bool {
		return m.ID == self || instance != "" && m.InstanceID == instance
	})
	return output.Count(group, key.Topic, writer, func() (stamps []output.Stamp, _ error) {
		ctx, cancel := context.WithTimeout(ctx, kafka.RequestTimeout)
		defer cancel()
		commits, err := c.member.Commits(ctx, c.topic.all())
		for _, commit := range commits {
			stamps = append(stamps, output.StampOf(commit.Metadata))
		}
		return stamps, err
	})
}
