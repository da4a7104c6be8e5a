// Package typed stores segments as Parquet files in which the values' fields are columns. It
// decodes Avro, Protobuf and JSON, by a schema registry or by schema files. It promises:
//
//   - A file's columns are the union of its own records' schemas, so the same records always give
//     the same file. No type is ever guessed from a value.
//   - A record that does not fit is kept, with its bytes and the reason, and leaves nothing in any other column.
//   - A registry that is away, or refuses us, makes no record undecodable: the segment waits.
//   - Records come back exactly, unless DropRaw is set. Reading needs no schema and no registry.
//   - Nesting, columns, look-ups and what a record may expand to have limits.
//
// The mapping from schemas to columns, and the limits, are in docs/typed.md.
package typed
