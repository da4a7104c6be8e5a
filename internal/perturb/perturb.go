// Package perturb lets a test hold a goroutine between deciding something and carrying it out, so
// that schedules which a broker's timing hides come up at will. In production a Hook is nil.
package perturb

// A Point is a place where no lock is held, and a decision has not yet taken effect.
type Point string

// The points.
const (
	BeforeJoin   Point = "join"    // the group has been found free of other outputs
	BeforeFetch  Point = "fetch"   // it is known which offsets to ask a broker for
	AfterFetch   Point = "fetched" // its answer has come, and is not yet unpacked
	BeforeAsk    Point = "ask"     // a question about the log or the commits is about to be sent
	AfterAsk     Point = "asked"   // its answer has come
	BeforeCommit Point = "commit"  // the marks to send have been picked
	AfterCommit  Point = "committed"
	AfterResume  Point = "resumed" // the holder has said where to begin
	DuringRevoke Point = "revoke"  // the claims have ended, and the last commit has not begun
)

// A Hook is called at each Point, from many goroutines.
type Hook func(Point)

// At calls the Hook, if there is one.
func (h Hook) At(p Point) {
	if h != nil {
		h(p)
	}
}
