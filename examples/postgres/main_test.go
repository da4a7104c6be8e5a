package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/klease-io/klease/internal/testing/kafkatest"
	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/segmenttest"
)

// newDatabase creates an empty database, which is dropped with the test.
func newDatabase(t *testing.T, options ...string) *pgxpool.Pool {
	t.Helper()
	url := os.Getenv("KLEASE_TEST_POSTGRES")
	if url == "" {
		t.Skip(`KLEASE_TEST_POSTGRES has no URL of a PostgreSQL; "internal/testing/services/postgres.sh start" starts one, and "env" prints it`)
	}
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		t.Fatal("KLEASE_TEST_POSTGRES is not a URL of a PostgreSQL")
	}
	admin, err := pgx.ConnectConfig(t.Context(), config.ConnConfig.Copy())
	kafkatest.Must(t, err)
	name := "test_" + strings.ToLower(rand.Text())
	_, err = admin.Exec(t.Context(), "CREATE DATABASE "+name+" TEMPLATE template0 "+strings.Join(options, " "))
	kafkatest.Must(t, err)

	config.ConnConfig.Database, config.MaxConns = name, 8
	db, err := pgxpool.NewWithConfig(t.Context(), config)
	kafkatest.Must(t, err)
	t.Cleanup(func() {
		db.Close()
		_, err := admin.Exec(context.Background(), "DROP DATABASE "+name+" WITH (FORCE)")
		kafkatest.Must(t, errors.Join(err, admin.Close(context.Background())))
	})
	return db
}

func column[T any](ctx context.Context, db *pgxpool.Pool, query string, args ...any) ([]T, error) {
	rows, _ := db.Query(ctx, query, args...) // CollectRows gives the error.
	return pgx.CollectRows(rows, pgx.RowTo[T])
}

func TestTheSinkKeepsEveryRule(t *testing.T) {
	db := newDatabase(t)
	kafkatest.Must(t, createTables(t.Context(), db))
	kafkatest.Must(t, segmenttest.CheckSink(t.Context(), sink{db}))
	kafkatest.Must(t, segmenttest.CheckSinkRows(t.Context(), sink{db}, segmenttest.Rows{
		Fill: func(r *kgo.Record, id string) {
			if r.Offset%3 != 0 { // The others have no type, and are rejects.
				r.Value = fmt.Appendf(nil, `{"type":"purchase","customer":%q,"cents":1}`, id)
			}
		},
		Read: func(ctx context.Context, src segment.Source, partition int32) ([]string, error) {
			return column[string](ctx, db, `
				SELECT customer FROM purchases WHERE topic = $1 AND partition = $2 UNION ALL
				SELECT encode(value, 'escape') FROM rejects WHERE topic = $1 AND partition = $2`, src.Topic, partition)
		},
	}))
}

func TestRivalsCanCreateTheTablesAtOnceAndAgreeOnTheID(t *testing.T) {
	db := newDatabase(t)
	seen := map[string]bool{}
	for range 5 {
		results := make(chan error)
		for range 8 {
			go func() { results <- createTables(t.Context(), db) }()
		}
		var err error
		for range 8 {
			err = errors.Join(err, <-results)
		}
		kafkatest.Must(t, err)
		id, err := sink{db}.ID(t.Context())
		kafkatest.Must(t, errors.Join(err, createTables(t.Context(), db)))
		ids, err := column[string](t.Context(), db, "SELECT id FROM klease_sink")
		kafkatest.Must(t, err)
		kafkatest.Equal(t, "the IDs after another start", strings.Join(ids, " "), id)
		kafkatest.Equal(t, "earlier tables had this ID", seen[id], false)
		seen[id] = true
		_, err = db.Exec(t.Context(), "DROP TABLE purchases, rejects, klease_chains, klease_sink")
		kafkatest.Must(t, err)
	}
}

func TestADatabaseThatCannotHoldAllTextIsRefused(t *testing.T) {
	kafkatest.Says(t, createTables(t.Context(), newDatabase(t, "ENCODING LATIN1 LOCALE 'C'")), "must be in UTF8")
}
