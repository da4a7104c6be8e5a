package main

import (
	"context"
	"math/rand/v2"
	"net/http"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"github.com/klease-io/klease/internal/testing/torture/history"
	"github.com/klease-io/klease/internal/testing/torture/order"
)

func startRegistry() *srfake.Registry {
	registry := srfake.New()
	for id := 1; id <= order.IDs; id++ {
		registry.SeedSchema("torture-value", id, id, sr.Schema{Schema: order.Schema(id), Type: sr.TypeAvro})
	}
	return registry
}

// asOrder wraps a record's value in an Avro order. Nulls stay, and one value in a hundred fits no schema.
// Both versions come at every moment, under IDs that change each second.
func asOrder(random *rand.Rand, value []byte, since time.Duration) []byte {
	if value == nil {
		return nil
	}
	if random.IntN(100) == 0 {
		return append([]byte{0xff}, value...)
	}
	o := order.Order{SchemaID: 1 + (2*int32(since.Seconds())+random.Int32N(2))%order.IDs, Count: int64(int32(random.Uint32())), Payload: value}
	if o.SchemaID%2 == 0 {
		if o.Count = int64(random.Uint64()); random.IntN(2) == 0 {
			o.Note = new(strconv.Itoa(random.IntN(1000)))
		}
	}
	return o.Value()
}

// registryFaults are the ways in which the registry can be unavailable. None of them may make a record undecodable.
func (t *trial) registryFaults(random *rand.Rand) []fault {
	spell := func(name string, answer func(http.ResponseWriter)) fault {
		return fault{name, func(ctx context.Context) error {
			t.registry.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
				t.log.Add(history.Event{Kind: history.Fault, Text: "request to the registry failed"})
				answer(w)
				return true
			})
			pause(ctx, scale(4*time.Second, random.Float64()))
			t.registry.ClearInterceptors()
			return nil
		}}
	}
	page := func(status int) func(http.ResponseWriter) {
		return func(w http.ResponseWriter) { http.Error(w, "<h1>"+http.StatusText(status)+"</h1>", status) }
	}
	return []fault{
		spell("registry hangs up", func(http.ResponseWriter) { panic(http.ErrAbortHandler) }),
		spell("registry is unavailable", page(http.StatusServiceUnavailable)),
		spell("registry refuses the password", page(http.StatusUnauthorized)),
		spell("registry is behind a proxy's 404", page(http.StatusNotFound)),
	}
}
