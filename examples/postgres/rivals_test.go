//go:build unix

package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/testing/kafkatest"
)

var seedFlag = flag.Uint64("seed", 0, "the seed of the kills and freezes; 0 picks one")

const (
	partitions = 3

	purchase = `{"type":"purchase","customer":"ada","cents":1}`
)

// A sample is a record's value and the row that it must become, as wantRows spells it. That is empty if it is filtered out.
type sample struct {
	value []byte
	row   string
}

func rejected(value string) sample { return sample{[]byte(value), fmt.Sprintf("reject %x", value)} }

var awkward = []sample{
	{[]byte(`{"type":"purchase","customer":"O'Neil \"\\ {é,😀}","cents":9223372036854775807}`), `O'Neil "\ {é,😀} 9223372036854775807`},
	{[]byte("{\"type\":\"purchase\",\"customer\":\"NULL\",\"cents\":0,\"note\":\"\\u0000\xff\"}\r\n"), "NULL 0"},
	{[]byte(`{"type":"view","cents":"none"}`), ""},
	{nil, "reject null"},
	rejected(""),
	rejected("null"),
	rejected("\x00\xff"),
	rejected(`{"type":"view"`),
	rejected(`{"type":7}`),
	rejected(`{"type":"purchase","customer":"ada"}`),
	rejected(`{"type":"purchase","customer":"ada","cents":1.5}`),
	rejected(`{"type":"purchase","customer":"ada","cents":1e999999}`),
	rejected(`{"type":"purchase","customer":"a\u0000","cents":1}`),
	rejected(`{"type":"purchase","customer":"\ud800","cents":1}`),
	rejected("{\"type\":\"purchase\",\"customer\":\"a\xff\",\"cents\":1}"),
	rejected("{\"type\":\"purchase\",\"customer\":\"a\x00\",\"cents\":1}"),
}

// sampleAt is the record that every partition has at an offset.
func sampleAt(offset int64) sample {
	switch offset % 4 {
	case 0:
		return awkward[int(offset/4)%len(awkward)]
	case 1:
		return sample{value: []byte(`{"type":"view","customer":"ada","cents":1}`)}
	}
	return sample{fmt.Appendf(nil, `{"type":"purchase","customer":"c%d","cents":%d}`, offset, -offset), fmt.Sprintf("c%d %d", offset, -offset)}
}

// produce appends samples to every partition until stop is called. end is how many each has.
func produce(t *testing.T, topic *kafkatest.Topic) (end *atomic.Int64, stop func()) {
	end = new(atomic.Int64)
	var stopping atomic.Bool
	client, done := topic.Client(), make(chan struct{})
	go func() {
		defer close(done)
		const batch = 8
		for tick := time.Tick(10 * time.Millisecond); !stopping.Load(); <-tick {
			var records []*kgo.Record
			for i := range int64(batch * partitions) {
				records = append(records, &kgo.Record{Topic: topic.Key.Topic, Partition: int32(i / batch), Value: sampleAt(end.Load() + i%batch).value})
			}
			if err := client.ProduceSync(t.Context(), records...).FirstErr(); err != nil {
				if t.Context().Err() == nil {
					t.Error(err)
				}
				return
			}
			end.Add(batch)
		}
	}()
	stop = func() {
		stopping.Store(true)
		<-done
	}
	t.Cleanup(stop)
	return end, stop
}

// awaitStored returns when n partitions are stored up to end.
func awaitStored(t *testing.T, db *pgxpool.Pool, n int, end int64) {
	t.Helper()
	kafkatest.Await(t, func() error {
		done, err := column[int](t.Context(), db, "SELECT partition FROM klease_chains WHERE end_offset >= $1", end)
		return cmp.Or(err, kafkatest.Want(fmt.Sprint("partitions stored up to ", end), len(done), n))
	})
}

// wantRows checks both tables against the samples below end, and returns how many rows they have.
func wantRows(t *testing.T, db *pgxpool.Pool, end int64) (rows int) {
	t.Helper()
	stored, err := column[string](t.Context(), db, `
		SELECT format('%s/%s %s %s', partition, kafka_offset, customer, cents) FROM purchases UNION ALL
		SELECT format('%s/%s reject %s', partition, kafka_offset, coalesce(encode(value, 'hex'), 'null')) FROM rejects WHERE reason <> ''`)
	kafkatest.Must(t, err)
	counts := map[string]int{}
	for _, row := range stored {
		counts[row]++
	}
	for partition := range partitions {
		for offset := range end {
			if s := sampleAt(offset); s.row != "" {
				row := fmt.Sprintf("%d/%d %s", partition, offset, s.row)
				kafkatest.Equal(t, "copies of the row "+row, counts[row], 1)
				rows++
			}
		}
	}
	kafkatest.Equal(t, "rows", len(stored), rows)
	return rows
}

func TestRivalsThatAreKilledAndFrozenStoreEachRecordOnce(t *testing.T) {
	seed := cmp.Or(*seedFlag, rand.Uint64())
	for _, c := range []struct {
		name   string
		groups [2]string
		faults int // In one group each fault waits out a session.
	}{
		{"in two groups", [2]string{"a", "b"}, 12},
		{"with no group", [2]string{"", ""}, 40},
		{"in one group", [2]string{"a", "a"}, 8},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			db, topic := newDatabase(t), startKafka(t).NewTopic(partitions)
			t.Logf("-seed %d", seed)
			random := rand.New(rand.NewPCG(seed, 0))
			var rivals [2]*process
			for i, group := range c.groups {
				if group != "" {
					group += topic.Key.Group
				}
				// They cut segments at different offsets.
				rivals[i] = newProcess(t, db, topic, "-group", group, "-session", "1500ms", "-max-age", fmt.Sprint(15+10*i, "ms")).start()
			}
			end, stopProducing := produce(t, topic)

			var kills, freezes int
			for _, fault := range random.Perm(c.faults) {
				time.Sleep(time.Duration(random.Int64N(int64(300 * time.Millisecond)))) // This picks the moment, and waits for nothing.
				victim := rivals[random.IntN(2)]
				if fault%2 == 0 {
					victim.kill()
					victim.start()
					awaitStored(t, db, partitions, end.Load()+1)
					kills++
				} else {
					victim.signal(syscall.SIGSTOP)
					awaitStored(t, db, partitions, end.Load()+50) // The victim has not read that far, so the other must do it.
					victim.signal(syscall.SIGCONT)
					freezes++
				}
			}
			stopProducing()
			awaitStored(t, db, partitions, end.Load())
			for _, p := range rivals {
				p.stop()
			}

			rows := wantRows(t, db, end.Load())
			lost := strings.Count(rivals[0].log()+rivals[1].log(), "a rival published first")
			t.Logf("%d kills, %d freezes, %d races lost, %d records, %d rows", kills, freezes, lost, partitions*end.Load(), rows)
			if lost == 0 && c.name == "with no group" {
				t.Error("the rivals never raced")
			}
		})
	}
}

func wantPurchases(t *testing.T, db *pgxpool.Pool, want string) {
	t.Helper()
	offsets, err := column[int64](t.Context(), db, "SELECT kafka_offset FROM purchases ORDER BY 1")
	kafkatest.Must(t, err)
	kafkatest.Equal(t, "the offsets of the purchases", fmt.Sprint(offsets), want)
}

func TestARivalThatFreezesAsItGetsTheLockHoldsNobodyUp(t *testing.T) {
	db, topic := newDatabase(t), kafkatest.Start(t).NewTopic(1)
	frozen := newProcess(t, db, topic, "-group", "").start()
	topic.Send(kgo.StringRecord(purchase))
	awaitStored(t, db, 1, 1)

	// The test holds the chain's row until the program waits for it. So the program gets it while it is frozen.
	kafkatest.Must(t, pgx.BeginFunc(t.Context(), db, func(tx pgx.Tx) error {
		if _, err := tx.Exec(t.Context(), "SELECT FROM klease_chains FOR UPDATE"); err != nil {
			return err
		}
		topic.Send(kgo.StringRecord(purchase))
		kafkatest.Await(t, func() error {
			waiting, err := column[int](t.Context(), db, "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'")
			return cmp.Or(err, kafkatest.Want("sessions that wait for a lock", len(waiting), 1))
		})
		frozen.signal(syscall.SIGSTOP)
		return nil
	}))

	topic.Send(kgo.StringRecord(purchase))
	other := newProcess(t, db, topic, "-group", "").start()
	awaitStored(t, db, 1, 3)
	frozen.signal(syscall.SIGCONT)
	frozen.stop()
	other.stop()
	wantPurchases(t, db, "[0 1 2]")
}

func TestSIGTERMStoresWhatWasReadAndLeavesTheGroup(t *testing.T) {
	db, topic := newDatabase(t), kafkatest.Start(t).NewTopic(1)
	// A segment is cut when a record would take it past 8 MiB. So once one is stored, the next is open.
	large := strings.Repeat(" ", 900_000) + purchase
	for range 10 {
		topic.Send(kgo.StringRecord(large))
	}
	p := newProcess(t, db, topic, "-max-age", "1h").start()
	awaitStored(t, db, 1, 9)
	wantPurchases(t, db, "[0 1 2 3 4 5 6 7 8]")
	p.stop()
	wantPurchases(t, db, "[0 1 2 3 4 5 6 7 8 9]")
	kafkatest.Equal(t, "the commit", topic.Committed(0), 10)
	kafkatest.Equal(t, "members", len(topic.Members()), 0)
}

func TestAFailedStartNamesItsCauseAndNotThePassword(t *testing.T) {
	db, topic := newDatabase(t), kafkatest.Start(t).NewTopic(1)
	const password = "hunter2 p@ss/word"
	for setting, cause := range map[string]string{"PGUSER=nobody_at_all": "nobody_at_all", "PGPORT=many": "port"} {
		p := newProcess(t, db, topic)
		p.env = append(p.env, "PGPASSWORD="+password, setting)
		kafkatest.Equal(t, setting, p.start().wait(), "exit status 1")
		kafkatest.Says(t, errors.New(p.log()), cause)
		kafkatest.Equal(t, "the password is in the log", strings.Contains(p.log(), "hunter2"), false)
	}
}
