// Package icetest gives a test a namespace in Apache Iceberg's own REST catalog, and reads tables with PyIceberg, DuckDB
// and polars. internal/testing/services/services.sh starts the catalog and installs the readers. Without them a test is skipped.
//
// Every reader gives a row as the same compact JSON object, with its columns in order:
//
//	binary       "aGk="                          base64, as encoding/json writes a []byte
//	timestamptz  "2024-01-02T03:04:05.000006Z"   always six digits; a timestamp has no Z
//	date         "2024-01-02"
//	decimal      "1.50"
//	double       1.5, 2.0, "NaN", "Infinity"     a float is widened first
//	map          [{"key":"a","value":1}]
package icetest

import (
	"crypto/rand"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
)

// A Namespace is a test's own, in the catalog.
type Namespace struct {
	URL      string            // of the catalog
	Name     string            // letters, digits and an underscore
	Settings map[string]string // what a client needs to reach the tables' files in MinIO
}

// NewNamespace makes an empty namespace. It skips the test if KLEASE_TEST_CATALOG is not set.
func NewNamespace(tb testing.TB) Namespace {
	tb.Helper()
	n := Namespace{URL: os.Getenv("KLEASE_TEST_CATALOG"), Name: "test_" + strings.ToLower(rand.Text()), Settings: s3Settings()}
	if n.URL == "" {
		tb.Skip("KLEASE_TEST_CATALOG is not set")
	}
	body := strings.NewReader(fmt.Sprintf(`{"namespace":[%q]}`, n.Name))
	request, err := http.NewRequestWithContext(tb.Context(), http.MethodPost, n.URL+"/v1/namespaces", body)
	if err != nil {
		tb.Fatal(err)
	}
	request.Header.Set("Content-Type", "application/json")
	request.Close = true // An idle connection would look like a leak.
	answer, err := http.DefaultClient.Do(request)
	if err != nil {
		tb.Fatal(err)
	}
	defer answer.Body.Close() //nolint:errcheck // Nothing is read.
	if answer.StatusCode != http.StatusOK {
		tb.Fatalf("making a namespace: %s", answer.Status)
	}
	return n
}

func s3Settings() map[string]string {
	if os.Getenv("KLEASE_TEST_S3") == "" {
		return map[string]string{}
	}
	return map[string]string{
		"s3.endpoint":          os.Getenv("KLEASE_TEST_S3"),
		"s3.region":            "us-east-1",
		"s3.access-key-id":     os.Getenv("AWS_ACCESS_KEY_ID"),
		"s3.secret-access-key": os.Getenv("AWS_SECRET_ACCESS_KEY"),
	}
}

// Flags returns the flags that point the command at the namespace.
func (n Namespace) Flags() []string {
	flags := []string{"--catalog", n.URL, "--namespace", n.Name}
	for _, key := range slices.Sorted(maps.Keys(n.Settings)) {
		flags = append(flags, "--catalog-set", key+"="+n.Settings[key])
	}
	return flags
}

// Python runs a script as another program would, and returns what it prints. The script has PyIceberg's catalog as catalog,
// the namespace's name as namespace, pyarrow as pa, and args.
func (n Namespace) Python(tb testing.TB, script string, args ...string) string {
	tb.Helper()
	return n.Table("").Python(tb, script, args...)
}

// Table returns the table of that name, which need not exist yet.
func (n Namespace) Table(name string) Table {
	return Table{place{Catalog: n.URL, Namespace: n.Name, Name: name, Settings: n.Settings}}
}

// At returns the table that has no catalog, and is in a folder or at s3://BUCKET/PREFIX in MinIO.
func At(location string) Table { return Table{place{Location: location, Settings: s3Settings()}} }

// A Table is read anew by each of its methods.
type Table struct{ place place }

// A Reader is a program that reads tables. It is given the way to the files, and no other option.
type Reader string

// These are the readers.
const (
	PyIceberg Reader = "pyiceberg"
	DuckDB    Reader = "duckdb"
	Polars    Reader = "polars"
)

// Readers returns all three.
func Readers() []Reader { return []Reader{PyIceberg, DuckDB, Polars} }

// A Query chooses rows and columns. The zero value is the whole table.
type Query struct {
	// Columns are at the top level. They come back in this order.
	Columns []string `json:"columns"`
	// Where is given to each reader's own parser, so it must be simple: "a >= 2 and b = 'x' and at < '2024-01-02T00:00:00+00:00'".
	Where string `json:"where"`
}

// Read returns the rows that one reader sees, sorted as text, or the reader's error.
func (t Table) Read(tb testing.TB, reader Reader, q Query) ([]string, error) {
	tb.Helper()
	rows, err := ask(tb, request{Do: string(reader), place: t.place, Query: q})
	slices.Sort(rows)
	return rows, err
}

// Rows returns the rows, sorted as text. It fails the test unless all three readers see the same.
func (t Table) Rows(tb testing.TB, q Query) []string {
	tb.Helper()
	var first []string
	for i, reader := range Readers() {
		rows, err := t.Read(tb, reader, q)
		switch {
		case err != nil:
			tb.Fatalf("%s: %v", reader, err)
		case i == 0:
			first = rows
		case !slices.Equal(rows, first):
			at := 0
			for at < min(len(rows), len(first)) && rows[at] == first[at] {
				at++
			}
			tb.Fatalf("%s sees %d rows and %s %d. The first that differ are\n%s\n%s", PyIceberg, len(first), reader, len(rows),
				first[at:min(at+1, len(first))], rows[at:min(at+1, len(rows))])
		}
	}
	return first
}

// SQL returns the rows of a query in DuckDB, in its own order. The table is named t.
func (t Table) SQL(tb testing.TB, query string) []string {
	tb.Helper()
	rows, err := ask(tb, request{Do: "sql", place: t.place, Text: query})
	if err != nil {
		tb.Fatalf("%s: %v", DuckDB, err)
	}
	return rows
}

// Python is [Namespace.Python] with PyIceberg's table as table too. A table with no catalog can only be read.
func (t Table) Python(tb testing.TB, script string, args ...string) string {
	tb.Helper()
	printed, err := ask(tb, request{Do: "script", place: t.place, Text: script, Args: args})
	if err != nil {
		tb.Fatalf("python: %v", err)
	}
	return strings.TrimSpace(printed[0])
}
