package kafka

import (
	"net"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// AsSecondClient returns options for a client that works beside another with the same ones, and
// that is to pass for the same client: it sends no telemetry, and hooks hear of its requests and
// its group, but not of its opening and closing. Some hooks, such as kprom's, panic on a second opening.
func AsSecondClient(opts []kgo.Opt) []kgo.Opt {
	return slices.Concat([]kgo.Opt{kgo.WithHooks(muffler{})}, opts, []kgo.Opt{kgo.DisableClientMetrics()})
}

// muffler is the first hook, so it runs before the others and before the client has a goroutine.
// franz-go has no option that takes a hook away, but it does show the list that it goes through.
type muffler struct{}

func (muffler) OnNewClient(client *kgo.Client) {
	hooks, _ := client.OptValue(kgo.WithHooks).([]kgo.Hook)
	for i, hook := range hooks {
		hooks[i] = muffled{hook}
	}
}

// muffled passes on what a client that neither fetches nor produces has to tell.
type muffled struct{ kgo.Hook }

func (m muffled) OnBrokerConnect(broker kgo.BrokerMetadata, took time.Duration, conn net.Conn, err error) {
	if h, ok := m.Hook.(kgo.HookBrokerConnect); ok {
		h.OnBrokerConnect(broker, took, conn, err)
	}
}

func (m muffled) OnBrokerDisconnect(broker kgo.BrokerMetadata, conn net.Conn) {
	if h, ok := m.Hook.(kgo.HookBrokerDisconnect); ok {
		h.OnBrokerDisconnect(broker, conn)
	}
}

func (m muffled) OnBrokerWrite(broker kgo.BrokerMetadata, key int16, size int, waited, took time.Duration, err error) {
	if h, ok := m.Hook.(kgo.HookBrokerWrite); ok {
		h.OnBrokerWrite(broker, key, size, waited, took, err)
	}
}

func (m muffled) OnBrokerRead(broker kgo.BrokerMetadata, key int16, size int, waited, took time.Duration, err error) {
	if h, ok := m.Hook.(kgo.HookBrokerRead); ok {
		h.OnBrokerRead(broker, key, size, waited, took, err)
	}
}

func (m muffled) OnBrokerE2E(broker kgo.BrokerMetadata, key int16, e2e kgo.BrokerE2E) {
	if h, ok := m.Hook.(kgo.HookBrokerE2E); ok {
		h.OnBrokerE2E(broker, key, e2e)
	}
}

func (m muffled) OnBrokerThrottle(broker kgo.BrokerMetadata, wait time.Duration, afterResponse bool) {
	if h, ok := m.Hook.(kgo.HookBrokerThrottle); ok {
		h.OnBrokerThrottle(broker, wait, afterResponse)
	}
}

func (m muffled) OnGroupManageError(err error) {
	if h, ok := m.Hook.(kgo.HookGroupManageError); ok {
		h.OnGroupManageError(err)
	}
}
