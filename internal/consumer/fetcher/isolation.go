package fetcher

import "github.com/twmb/franz-go/pkg/kgo"

// The isolation levels on the wire.
const (
	readCommitted int8 = 1
)

func isolation(client *kgo.Client) int8 {
	level, _ := client.OptValue(kgo.FetchIsolationLevel).(int8)
	return level
}
