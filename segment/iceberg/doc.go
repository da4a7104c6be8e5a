// Package iceberg is a [segment.Sink] that keeps each topic as an Apache Iceberg table, in a folder, on S3 or in a REST catalog.
// It needs no coordinator: the table has each partition's place, and its commit keeps rival writers apart.
//
//   - Every record is in the table once, through kills, freezes and rivals.
//   - A process commits all of a table's ready segments together.
//   - The schema follows the topic's. A change that a column cannot hold stops the topic before anything wrong is stored.
//   - Rows are laid out by the day of kafka_timestamp.
//   - Other programs may compact the table, delete rows and expire snapshots. A rollback or a replaced table stops the writing.
//   - A commit costs the same however old the table is.
//
// Files use zstd, at its quickest level until they are compacted. Writers merge manifests as they commit.
// With no catalog, a commit creates the next metadata/vN.metadata.json.
//
// A column of JSON text takes a value of any type. An Avro alias renames a column only if no other kind of record
// uses that column. In a table without the property klease.fields, fields are matched to columns by name.
//
// docs/tables.md has the rest.
package iceberg
