package fetcher

import "testing"

// Taking the answer would count as its turn, so beside a reader that polls the log's end it would never have one.
func TestARewoundReaderTakesOnlyItsOwnFetchFromWhereItWas(t *testing.T) {
	s := reading(atEnd).and(from(0), func(c *Cursor) { c.want.To, c.want.Also = here, here })
	s.broker = &broker{}
	for by, want := range []int{1, 2} {
		a := ask{source: s, offset: here, by: s.cursors[by]}
		if got := len(a.takersLocked(s.broker)); got != want {
			t.Errorf("%d readers take what reader %d asked for, want %d", got, by, want)
		}
	}
}

func TestNobodyTakesAnAnswerFromBeforeTheTopicWasRecreatedOrItsLeaderChanged(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*source)
		takers int
	}{
		"nothing has changed": {func(*source) {}, 1},
		"another topic":       {func(s *source) { s.topicID, s.cursors[0].reader.topic.ID = [16]byte{2}, [16]byte{2} }, 0},
		"another epoch":       {func(s *source) { s.epoch++ }, 0},
		"another broker":      {func(s *source) { s.broker = &broker{} }, 0},
	} {
		s, asked := reading(), &broker{}
		s.broker, s.topicID, s.cursors[0].reader.topic.ID = asked, [16]byte{1}, [16]byte{1}
		a := ask{source: s, topicID: s.topicID, epoch: s.epoch, offset: here, by: s.cursors[0]}
		c.change(s)
		if got := len(a.takersLocked(asked)); got != c.takers {
			t.Errorf("%s: %d readers take it, want %d", name, got, c.takers)
		}
	}
}
