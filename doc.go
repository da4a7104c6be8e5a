// Package klease holds no code. Start with [github.com/klease-io/klease/pool] to lease Kafka
// consumers, or with [github.com/klease-io/klease/segment] to store a topic exactly once.
package klease
