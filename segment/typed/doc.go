// Package typed stores segments as Parquet files in which the values' fields are columns. It
// decodes Avro, Protobuf and JSON, by a schema registry or by schema files. It promises:
//
//   - A file's columns are the union of its own records' schemas, so the same records always give
//     the same file. If none has a schema, they are its folder's. No type is ever guessed from a value.
//   - A field that does not fit is null, and costs no other field. Its row has the value's bytes and the reason.
//   - An omitted field is in no column, error or log line.
//   - A registry that is away, or refuses us, makes no record undecodable: the segment waits.
//   - Records come back exactly, unless DropRaw or Omit is set. Reading needs no schema and no registry.
//   - Nesting, columns, look-ups and what a record may expand to have limits.
//
// The mapping from schemas to columns, and the main limits, are in docs/typed.md. The finer rules follow.
//
// # Types
//
//   - A segment's schemas are merged lowest ID first, so interleaved versions never cut a file. Two decimals,
//     or a decimal and an integer, become the decimal that holds both, up to 38 digits.
//   - An allOf of objects with properties is a group. A list's elements may be null. A map keeps the last of a repeated key.
//   - An unknown number of a Protobuf enum is stored as its digits.
//   - A JSON integer is exact, also when it is written 1.0 or 1e3. A date-time's zone may also be written +0000 or +00.
//   - Unsigned integers get wider signed types, since some readers show unsigned ones as negative.
//   - Protobuf's and JSON's timestamps are in microseconds. Nanoseconds would not hold the years 1 and 9999, and Spark refuses them.
//   - In JSON text, bytes are base64 and times are RFC 3339. An Avro union's branch is wrapped in its name if another would look the same.
//   - A name gets underscores until it is free. Readers replace a column named partition by the folder's value, and confuse id with ID.
//   - Only what decides a column or the encoding is checked in a schema. Avro's defaults and Protobuf's options are not.
//
// # Registries and framings
//
//   - A schema ID is 0x00 and 4 bytes, or 0x01 and a GUID.
//   - The registry is only read, under /schemas, /subjects, /contexts and /config. Of several URLs, the next is tried
//     after a failure or a second's silence.
//   - The client follows the source of Confluent's registry, Karapace, Redpanda and Apicurio. Apicurio's own search routes
//     were not checked against its source.
//   - Protobuf's message indexes are counted as Java's serializer counts them. Other clients differ for a message nested beside a map,
//     and their count wins if a record of the segment shows it. If none does and both messages fit, that is a warning,
//     and under Omit the record is undecodable.
//   - Apicurio's 8-byte ID must mean just one schema of the topic.
//   - Glue's values may be compressed with zlib. A second version of an Avro schema from Glue within one segment is an error.
//   - Under Omit, a decoded key keeps its bytes only if its columns hold all of it.
//
// # Rarer limits
//
//   - Recursion is nested less than 32 deep if it would make too many columns. Untyped JSON may be nested 10,000 deep.
//   - After 100 unknown IDs in a segment, asked for at up to 200 a second, the registry's list of schemas answers for the rest.
//     An ID that the list lacks is asked for only if it repeats or is near a listed one, up to 500 unknown in all.
//   - A segment may have 1,000 schemas of container files, and 8 MiB of Connect's schemas. Records with further ones are undecodable.
//   - The name of a field that the schema lacks is logged once, for up to 1,000 names in a topic. Past that, rows are still counted.
//
// # Columns files
//
// A columns file has no rows, and the union of a folder's columns. It exists before any segment that needs it, and pruning leaves it alone.
// Writers agree on it by creating its name in partition 0, and copy it to the partitions that they write.
// A folder with none gets one from its segments' footers.
//
// A column in conflict is a list of lists of a group with the field klease_types_conflict, to which no reader can cast anything.
// The footer's entry klease is
//
//	{"version":3,"has_values":true,"large_leaves":[…],"empty_leaves":[…]}
//
// The lists count leaf columns from 0: those with integers over 2^53, and those of JSON text that was always null.
// For large integers, an entry named pandas keeps pandas from rounding them.
package typed
