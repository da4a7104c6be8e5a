package fetcher

import "time"

// franz-go starts its fetch loops afresh at every SetOffsets and change of leader. A broker's loop that began
// just before, and runs late, ends without seeing that it is wanted again, and nothing more comes from that broker.
// No error or hook tells of it, and the other brokers may keep every poll busy. So the loops are woken by the clock.
const wakeEvery = 100 * time.Millisecond // at most, as a poll begins; a lease that waits begins one every 2 s

// wake starts the loop of each broker that has none. It drops no fetch.
func (f *Fetcher) wake(now time.Time) {
	if now.Sub(f.wokeAt) >= wakeEvery {
		f.wokeAt = now
		f.client.ResumeFetchPartitions(nil)
	}
}
