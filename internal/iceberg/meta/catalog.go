package meta

import (
	"context"
	"errors"

	ice "github.com/apache/iceberg-go"

	"github.com/klease-io/klease/internal/chain"
)

// A Catalog finds tables by their names, and lets one of all who read a table commit to it next.
// It is used from many goroutines, and tries nothing twice. chain.IsPermanent tells which of its errors will last.
type Catalog interface {
	// ID is the same for all who use these tables, and has no secret in it.
	ID(ctx context.Context) (string, error)

	// Names lists the tables, in order.
	Names(ctx context.Context) ([]string, error)

	// Load returns a table as it is now, or ErrNoTable.
	Load(ctx context.Context, name string) (*Table, error)

	// Create makes an empty table, or gives ErrConflict if there is one. It may renumber the fields.
	Create(ctx context.Context, name string, d Definition) (*Table, error)

	// Commit changes the table only if it is still as in base, and returns the result.
	// After any error, a conflict or a denial too, the change may have been made, or may yet be.
	Commit(ctx context.Context, base *Table, c Change) (*Table, error)
}

var (
	// ErrNoTable means that there is no table of a name, though there could be.
	ErrNoTable = errors.New("there is no such table")
	// ErrConflict means that the table is not as it was read.
	ErrConflict = errors.New("another writer has changed the table")
	// ErrAway is matched by the errors of a catalog that cannot be reached or is failing. A builder waits for it without limit.
	ErrAway = chain.ErrAway
)

// A Table is a table at one moment. It never changes.
type Table struct {
	*Metadata
	Name  string // in its catalog
	File  string // the path of the metadata file
	Files Files
}

// A Definition is a table that is to be created, in FormatVersion.
type Definition struct {
	Schema     *ice.Schema
	Spec       ice.PartitionSpec
	Properties map[string]string
}

// A Change is one commit. It always adds a snapshot to the branch Main, since only that is fenced in every catalog.
type Change struct {
	Snapshot   *Snapshot
	Properties map[string]string // to set
	Expire     []int64           // snapshots to remove

	// Schema, unless it is nil, becomes the current one. Its ID is the table's NextSchemaID.
	Schema       *ice.Schema
	LastColumnID int
}

// MainAt returns the branch Main once it has moved to a snapshot. It keeps the limits that someone has given it.
func (m *Metadata) MainAt(snapshot int64) Ref {
	ref := m.Refs[Main]
	ref.Snapshot, ref.Type = snapshot, "branch"
	return ref
}
