package retry

import (
	"math"
	"math/big"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

// fuzzLimit is the longest header value that the fuzzer tries: twice all that our headers may take.
const fuzzLimit = 8 << 10

func FuzzAnyHeadersReadAsALetterThatCanBeWrittenAgain(f *testing.F) {
	f.Add([]byte("orders"), []byte("billing"), []byte{0, 0, 0, 4}, []byte{1, 0x9b, 2, 3, 4, 5}, []byte("broken"))
	f.Add([]byte(strings.Repeat("t", 249)), []byte(strings.Repeat("g", 1024)), []byte{1}, []byte{1}, []byte(strings.Repeat("€", 2000)))
	f.Add([]byte(".."), []byte{}, []byte{0xff, 0xff, 0xff, 0xff}, []byte{0x7f, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff}, []byte{0xff})
	f.Fuzz(func(t *testing.T, topic, group, small, large, message []byte) {
		if max(len(topic), len(group), len(small), len(large), len(message)) > fuzzLimit {
			t.Skip()
		}
		want := new(big.Int).SetBytes(large)
		if n, ok := number(large, math.MaxInt64); ok != (len(large) > 0 && want.IsInt64()) || ok && n != want.Int64() {
			t.Fatalf("%x was read as %d, %v", large, n, ok)
		}
		l := readLetter(&kgo.Record{Headers: []kgo.RecordHeader{
			{Key: headerAttempt, Value: large}, {Key: "theirs", Value: small},
			{Key: headerTopic, Value: topic}, {Key: headerGroup, Value: group}, {Key: headerMessage, Value: message},
			{Key: headerPartition, Value: small}, {Key: headerAttempt, Value: small}, {Key: headerDueNanos, Value: small},
			{Key: headerOffset, Value: large}, {Key: headerTimestamp, Value: large}, {Key: headerDue, Value: large},
		}})
		if l.partition < 0 || l.attempt < 0 || l.attempt >= math.MaxInt32 || !legalTopic(l.owner.replayTopic()) {
			t.Fatalf("an impossible letter: %+v", l)
		}
		r := l.record("next")
		size := 0
		for _, h := range r.Headers[1:] {
			size += len(h.Key) + len(h.Value) + 4 // The two lengths.
		}
		if size >= 4000 {
			t.Fatalf("our headers take %d bytes", size)
		}
		if again := readLetter(r); !reflect.DeepEqual(again, l) {
			t.Fatalf("wrote %+v, and read %+v", l, again)
		}
	})
}

func TestEveryOwnerHasLegalTopicsOfItsOwn(t *testing.T) {
	long := strings.Repeat("t", 249)
	seen := map[string]bool{}
	for _, o := range []owner{{"t", "a_b"}, {"t", "a b"}, {"t", "a/b"}, {"t", "aüb"}, {long, "a"}, {long, "b"}} {
		for _, name := range []string{o.name("dlt"), o.replayTopic(), o.retryTopic(math.MaxInt64)} {
			if !legalTopic(name) || seen[name] {
				t.Errorf("%q is illegal or taken", name)
			}
			seen[name] = true
		}
	}
	// Another spelling would strand the retries of those who upgrade.
	if got, want := (owner{"orders", "billing/eu"}).retryTopic(time.Minute), "orders-billing_eu-848d024aa6568ac9-retry-60000"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
