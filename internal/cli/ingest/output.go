package ingest

import (
	"context"
	"log/slog"

	"github.com/klease-io/klease/internal/cli/format"
	"github.com/klease-io/klease/internal/cli/location"
	"github.com/klease-io/klease/internal/cli/usage"
	"github.com/klease-io/klease/internal/settings"
	"github.com/klease-io/klease/segment"
	"github.com/klease-io/klease/segment/iceberg"
	"github.com/klease-io/klease/segment/s3"
)

// An Output is what the flags say of where records go, and in what form.
type Output struct {
	Location string // a folder or s3://BUCKET/PREFIX; empty for the tables of a catalog
	KMSKey   string
	Format   format.Choice
}

// Opened is an Output that can be written. It has either a Format or Tables.
type Opened struct {
	Store  segment.Store // nil for the tables of a catalog
	Format segment.Format
	Tables *iceberg.Sink
}

// Open checks the flags before it creates a folder, and asks no catalog. topics are those to be stored, or nil if that is not known yet.
func (o Output) Open(ctx context.Context, s *settings.Settings, topics []string, log *slog.Logger) (out Opened, err error) {
	if !o.Format.IsTable() {
		if out.Format, err = o.Format.New(s, topics, log); err == nil {
			out.Store, err = o.openStore(ctx)
		}
		return out, err
	}
	cfg, err := o.Format.TableConfig(s, topics, log)
	if err == nil && o.Location != "" {
		out.Store, err = o.openStore(ctx)
	}
	if err != nil {
		return out, err
	}
	cfg.Store = out.Store
	if out.Tables, err = iceberg.New(cfg); err != nil {
		return out, usage.Error{Err: err}
	}
	return out, nil
}

func (o Output) openStore(ctx context.Context) (segment.Store, error) {
	if o.KMSKey != "" {
		return s3.Config{KMSKey: o.KMSKey}.Open(ctx, o.Location)
	}
	return location.Open(ctx, o.Location, segment.OpenDir)
}

// Describe gives attributes of the first log line.
func (o Output) Describe() []slog.Attr {
	if o.Location == "" {
		return []slog.Attr{slog.String("catalog", o.Format.Catalog), slog.String("namespace", o.Format.Namespace)}
	}
	return []slog.Attr{slog.String("out", o.Location)}
}
