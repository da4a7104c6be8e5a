package pool

import (
	"testing"
	"time"

	"github.com/klease-io/klease/internal/consumer"
)

func TestAcquireAndCloseHaveRoomToAnswerWithinFifteenSeconds(t *testing.T) {
	const promised = 15 * time.Second
	if consumer.OpenTimeout != 10*time.Second || retryWithin+consumer.OpenTimeout >= promised {
		t.Errorf("an opening has %v, after a wait of %v for another's", consumer.OpenTimeout, retryWithin)
	}
	if closeTimeout+closeTimeout/20 >= promised {
		t.Errorf("Close has %v, and a twentieth more for the journal", closeTimeout)
	}
}
