package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/parquet-go/parquet-go"

	"github.com/klease-io/klease/internal/cli/infer"
	"github.com/klease-io/klease/pool"
	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/typed"
)

// What is shown of the typed table, and the records that its schema is drafted from.
const (
	shownRows, shownColumns, shownRunes = 5, 6, 24
	sampled                             = 10_000
)

// showTyped does what klease schema and --format typed do, in dir, and prints the start of a file.
func (s *stage) showTyped(ctx context.Context, dir string) error {
	var draft infer.Draft
	for _, r := range s.produced[:min(len(s.produced), sampled)] {
		draft.Add(r.Value)
	}
	if draft.JSON == 0 {
		s.out.printf("\nThe values are not JSON, so there is no typed table to show.\n")
		return nil
	}
	text, _ := draft.Schema()
	file := filepath.Join(dir, "schema.json")
	if err := os.WriteFile(file, text, 0o600); err != nil {
		return err
	}
	schema, err := typed.LoadSchema(file, "")
	if err != nil {
		s.out.printf("\nThere is no typed table to show: %v\n", err)
		return nil
	}
	dir = filepath.Join(dir, "typed")
	result, err := s.storeTyped(ctx, dir, schema)
	if err != nil {
		return err
	}
	first := slices.MinFunc(result.Segments, func(a, b segment.Info) int { return strings.Compare(a.Name, b.Name) })
	s.out.printf("\nWith --format typed, and a schema that klease drafted, the fields are columns. Of %d rows, partition %d begins:\n\n", result.Rows, first.Partition)
	return s.printTable(filepath.Join(dir, first.Name))
}

func (s *stage) storeTyped(ctx context.Context, dir string, schema *typed.Schema) (_ segment.Result, err error) {
	quiet := slog.New(slog.DiscardHandler)
	format, formatErr := typed.New(typed.Config{Schema: schema, Logger: quiet})
	store, storeErr := segment.OpenDir(dir)
	if err := errors.Join(formatErr, storeErr); err != nil {
		return segment.Result{}, err
	}
	p, err := pool.New(pool.Config{Logger: quiet})
	if err != nil {
		return segment.Result{}, err
	}
	defer func() { err = errors.Join(err, p.Close(context.WithoutCancel(ctx))) }()
	builder, err := segment.NewBuilder(p, segment.Config{Store: store, Format: format})
	if err != nil {
		return segment.Result{}, err
	}
	key := pool.Key{Topic: topic, Group: "typed", Cluster: strings.Join(s.broker.ListenAddrs(), ",")}
	return builder.Run(ctx, segment.Assignment{Key: key, MaxRecords: int64(len(s.produced))})
}

// printTable reads with parquet-go, as any program could. It leaves out lists and maps, which do not fit a line.
func (s *stage) printTable(path string) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close() //nolint:errcheck // It was only read.
	reader := parquet.NewReader(f)
	rows := make([]parquet.Row, shownRows)
	n, err := reader.ReadRows(rows)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}

	lines, shown := make([]string, 2+n), 0
	for _, path := range reader.Schema().Columns() {
		leaf, _ := reader.Schema().Lookup(path...)
		own := !strings.HasPrefix(path[0], "kafka_") && leaf.MaxRepetitionLevel == 0 && shown < shownColumns
		if !own && path[0] != "kafka_offset" {
			continue
		}
		shown++
		kind := kindOf(leaf.Node)
		lines[0] += "  " + printable(strings.Join(path, ".")) + "\t"
		lines[1] += "  " + kind + "\t"
		for i, row := range rows[:n] {
			value := row[slices.IndexFunc(row, func(v parquet.Value) bool { return v.Column() == leaf.ColumnIndex })]
			lines[2+i] += "  " + cell(kind, value) + "\t"
		}
	}
	table := tabwriter.NewWriter(s.out, 0, 0, 1, ' ', 0)
	for _, line := range lines {
		_, _ = fmt.Fprintln(table, strings.TrimSuffix(line, "\t")) // The printer keeps the error.
	}
	return table.Flush()
}

func kindOf(leaf parquet.Node) string {
	kind, _, _ := strings.Cut(strings.ToLower(leaf.Type().String()), "(")
	if kind == "int" {
		return "int64"
	}
	return kind
}

func cell(kind string, v parquet.Value) string {
	switch {
	case v.IsNull():
		return "null"
	case kind == "timestamp":
		return time.UnixMicro(v.Int64()).UTC().Format(time.DateTime)
	case kind == "date":
		return time.Unix(int64(v.Int32())*86400, 0).UTC().Format(time.DateOnly)
	case kind == "double":
		return fmt.Sprint(v.Double())
	}
	return printable(v.String())
}

// printable cuts the user's text to fit a column, and lets none of it steer the terminal.
func printable(text string) string {
	if runes := []rune(text); len(runes) > shownRunes {
		text = string(runes[:shownRunes]) + "…"
	}
	if strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}
