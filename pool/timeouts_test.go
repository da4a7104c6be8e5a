package pool

import (
	"testing"
	"time"
)

func TestAcquireAndCloseHaveRoomToAnswerWithinFifteenSeconds(t *testing.T) {
	const promised = 15 * time.Second
	if openTimeout != 10*time.Second || patience+openTimeout >= promised {
		t.Errorf("an opening has %v, after a wait of %v for another's", openTimeout, patience)
	}
	if closeTimeout+closeTimeout/20 >= promised {
		t.Errorf("Close has %v, and a twentieth more for the journal", closeTimeout)
	}
}
