package table

import (
	"math/rand/v2"
	"time"
)

// A Pace spaces out one writer's commits to a table that has rivals, so that all of them get their turns. The zero value is ready.
//
// The usual backoff is unfair here: who has lost most would try least, while the winner is already sending its next commit.
// So the winner waits longest, and a loser waits less as it goes on losing. All waits are counted in what a try takes.
type Pace struct {
	lost time.Time // when it last did
	next time.Time // before which it does not try
}

const (
	// rivalsFor is how long a lost commit is remembered.
	rivalsFor = time.Minute
	// maxTry keeps a try that was frozen, or had much to write, from setting the pace.
	maxTry = 500 * time.Millisecond
)

func (p *Pace) won(took time.Duration) {
	if time.Since(p.lost) < rivalsFor {
		p.rest(took, 3, 8)
	}
}

func (p *Pace) lose(took time.Duration, losses int) {
	p.lost = time.Now()
	p.rest(took, 0, 4/float64(losses))
}

func (p *Pace) rest(took time.Duration, least, most float64) {
	p.next = time.Now().Add(time.Duration(float64(min(took, maxTry)) * (least + rand.Float64()*(most-least))))
}
