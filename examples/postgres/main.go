// Command postgres copies the purchases in a topic of JSON events into PostgreSQL 13 or later, each exactly once.
// Run as many as you like, and kill or freeze any of them at any time.
//
//	PGHOST=localhost PGUSER=me PGDATABASE=shop go run . -brokers localhost:9092 -topic events
//
// It finds the database as psql does, so the password goes in PGPASSWORD or ~/.pgpass.
// A purchase is {"type":"purchase","customer":"ada","cents":1250}. Events of other types are left out.
// Anything else goes to the table rejects, with its bytes and the reason.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"iter"
	"log"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/segment"
)

func main() {
	var key pool.Key
	flag.StringVar(&key.Cluster, "brokers", "localhost:9092", "Kafka's bootstrap list")
	flag.StringVar(&key.Topic, "topic", "events", "the topic to copy")
	flag.StringVar(&key.Group, "group", "postgres", "the group that shares the partitions out; if empty, read them all")
	maxAge := flag.Duration("max-age", time.Second, "how long a record may wait for its transaction")
	session := flag.Duration("session", 10*time.Second, "how long the group waits for a process that has died")
	flag.Parse()
	if err := run(key, *maxAge, *session); err != nil {
		log.Fatal(err)
	}
}

func run(key pool.Key, maxAge, session time.Duration) error {
	ctx := context.Background()
	db, err := pgxpool.New(ctx, "") // pgx would quote a mistyped URL in its error, perhaps with the password.
	if err != nil {
		return err
	}
	defer db.Close()
	if err := createTables(ctx, db); err != nil {
		return fmt.Errorf("creating the tables: %w", err)
	}
	p, err := pool.New(pool.Config{Cluster: func(context.Context, string) ([]kgo.Opt, error) {
		// TLS and SASL go here too.
		return []kgo.Opt{kgo.SessionTimeout(session), kgo.RebalanceTimeout(session), kgo.HeartbeatInterval(session / 5)}, nil
	}})
	if err != nil {
		return err
	}
	defer func() {
		if err := p.Close(ctx); err != nil {
			log.Print(err) // A commit that is left pending repeats nothing: the next start goes by the database.
		}
	}()
	// A segment is one transaction, and Publish holds it in memory, so it is kept small.
	builder, err := segment.NewBuilder(p, segment.Config{Sink: sink{db}, MaxAge: maxAge, MaxRows: 50_000, MaxBytes: 8 << 20})
	if err != nil {
		return err
	}

	// The first signal stores what has been read and leaves the group. A second one kills, which is safe too.
	stopping, restore := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(stopping, restore)
	log.Printf("copying topic %q", key.Topic)
	_, err = builder.Run(ctx, segment.Assignment{
		Key: key, AllPartitions: key.Group == "", Stop: stopping.Done(),
		OnSegment: func(s segment.Info) { log.Printf("stored partition %d up to offset %d", s.Partition, s.End) },
	})
	return err
}

// createTables sends one message, which is one transaction. Without the lock, IF NOT EXISTS
// can fail when two processes start together. The rows need no unique key to be stored once.
func createTables(ctx context.Context, db *pgxpool.Pool) error {
	_, err := db.Exec(ctx, `
		DO $$ BEGIN IF getdatabaseencoding() <> 'UTF8' THEN RAISE 'the database must be in UTF8'; END IF; END $$;
		SELECT pg_advisory_xact_lock(hashtext('klease_chains'));
		CREATE TABLE IF NOT EXISTS purchases (topic text, partition int, kafka_offset bigint, customer text, cents bigint);
		CREATE TABLE IF NOT EXISTS rejects (topic text, partition int, kafka_offset bigint, value bytea, reason text);
		CREATE TABLE IF NOT EXISTS klease_chains (
			topic text, partition int, end_offset bigint NOT NULL, info jsonb NOT NULL, PRIMARY KEY (topic, partition));
		CREATE TABLE IF NOT EXISTS klease_sink AS SELECT gen_random_uuid()::text AS id`)
	return err
}

// A sink is a segment.Sink. The table klease_chains has each partition's last Info.
type sink struct{ db *pgxpool.Pool }

// timeout turns a database that does not answer into an error, which the builder logs and tries again.
const timeout = 30 * time.Second

// ID keeps a process that writes to another database out of the group, where it would take partitions from this one.
func (s sink) ID(ctx context.Context) (id string, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err = s.db.QueryRow(ctx, `SELECT id FROM klease_sink`).Scan(&id)
	return id, err
}

func (s sink) Last(ctx context.Context, src segment.Source, partition int32) (info segment.Info, exists bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	err = s.db.QueryRow(ctx, `SELECT info FROM klease_chains WHERE topic = $1 AND partition = $2`, src.Topic, partition).Scan(&info)
	if errors.Is(err, pgx.ErrNoRows) {
		return info, false, nil
	}
	return info, err == nil, err
}

// publish moves the chain's end if that is where the segment starts, and inserts the rows only if it has moved.
// Rivals meet at the primary key, also when the chain is empty: the second waits, and then finds another end.
//
// It is one statement, so PostgreSQL has all of it before it takes a lock. With BEGIN and COMMIT,
// a process that froze between the two would keep the lock, and hold up its rivals.
const publish = `
	WITH moved AS (
		INSERT INTO klease_chains AS c VALUES (@topic, @partition, @end, @info)
		ON CONFLICT (topic, partition) DO UPDATE SET end_offset = @end, info = @info WHERE c.end_offset = @start
		RETURNING topic, partition
	), kept AS (
		INSERT INTO purchases SELECT * FROM moved, unnest(@offsets::bigint[], @customers::text[], @cents::bigint[])
	), rejected AS (
		INSERT INTO rejects SELECT * FROM moved, unnest(@bad_offsets::bigint[], @values::bytea[], @reasons::text[])
	)
	SELECT FROM moved`

func (s sink) Publish(ctx context.Context, info segment.Info, records iter.Seq2[*kgo.Record, error]) error {
	var offsets, cents, badOffsets []int64
	var customers, reasons []string
	var values [][]byte
	for r, err := range records {
		if err != nil {
			return err
		}
		switch e, err := parse(r.Value); {
		case err != nil: // The record's bytes are about to be reused, so they are cloned.
			badOffsets, values, reasons = append(badOffsets, r.Offset), append(values, slices.Clone(r.Value)), append(reasons, err.Error())
		case e.Type == "purchase":
			offsets, customers, cents = append(offsets, r.Offset), append(customers, e.Customer), append(cents, *e.Cents)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	moved, err := s.db.Exec(ctx, publish, pgx.StrictNamedArgs{
		"topic": info.Topic, "partition": info.Partition, "start": info.Start, "end": info.End, "info": info,
		"offsets": offsets, "customers": customers, "cents": cents,
		"bad_offsets": badOffsets, "values": values, "reasons": reasons,
	})
	if err == nil && moved.RowsAffected() == 0 {
		return segment.ErrConflict
	}
	return err
}

type event struct {
	Type     string `json:"type"`
	Customer string `json:"customer"`
	Cents    *int64 `json:"cents"`
}

// parse must refuse all that PostgreSQL would. Otherwise one record fails its segment on every try, and stops its partition.
func parse(value []byte) (e event, err error) {
	switch err := json.Unmarshal(value, &e); {
	case e.Type != "" && e.Type != "purchase":
		return e, nil // Other types may have fields of these names that mean something else.
	case err != nil:
		return e, err
	case e.Type == "" || e.Customer == "" || e.Cents == nil:
		return e, errors.New("the type, the customer or the cents are missing")
	case strings.ContainsAny(e.Customer, "\x00\uFFFD"): // Unmarshal puts U+FFFD in place of bad UTF-8.
		return e, errors.New("the customer has a NUL or bad UTF-8")
	}
	return e, nil
}
