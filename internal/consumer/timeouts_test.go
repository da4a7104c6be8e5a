package consumer

import (
	"testing"
	"time"

	"github.com/klease-io/klease/internal/consumer/member"
	"github.com/klease-io/klease/internal/kafka"
)

// These are in docs/guarantees.md and the API's comments. lease/bounds_test.go shows that the code keeps to them.
func TestTheTimeoutsAreTheOnesThatAreDocumented(t *testing.T) {
	const second = time.Second
	for what, d := range map[string][2]time.Duration{
		"a mark's delay":                  {commitDelay, second},
		"the first retry of a commit":     {commitBackoff.First, second},
		"the longest between retries":     {commitBackoff.Limit, 15 * second},
		"between looks for a late commit": {strayLookEvery, 5 * second},
		"the looks for it":                {strayLifetime, 15 * time.Minute},
		"a commit attempt":                {attemptTimeout, 4 * second},
		"a wait for the journal":          {journalTimeout, 3 * second},
		"a question":                      {kafka.RequestTimeout, 5 * second},
		"until a missing topic is gone":   {goneAfter, 3 * second},
		"leaving a group":                 {member.LeaveTimeout, 3 * second},
		"a grace, in a minute's patience": {graceWithin(time.Minute), 55 * second},
		"a grace, in a second's":          {graceWithin(second), second / 2},
	} {
		if d[0] != d[1] {
			t.Errorf("%s takes %v, and the docs say %v", what, d[0], d[1])
		}
	}
	if 2*attemptTimeout >= sendTimeout || sendTimeout >= commitTimeout || commitTimeout >= 10*second {
		t.Error("Commit must have room for two attempts and the journal within 10 seconds")
	}
	if 2*attemptTimeout+2*member.LeaveTimeout > 14*second {
		t.Error("Close must have room for a revoke's commit, its own, and both ways of leaving within 15 seconds")
	}
}
