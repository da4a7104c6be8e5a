package typed

import (
	"fmt"

	"github.com/klease-io/klease/segment/typed/internal/schema"
)

// A Schema is a compiled schema file.
type Schema struct{ decoder *schema.Decoder }

// LoadSchema reads a JSON Schema (.json), an Avro schema (.avsc), a .proto file or, under any other
// name, a Protobuf descriptor set. message names the Protobuf message that the records hold, and may
// be empty if the file has only one.
//
// Imports, $refs and Avro's named types are looked for beside the file, under importPaths, and from
// the root that the file's package or $id implies. For Protobuf, importPaths come first.
// Nothing is fetched. Errors call message and importPaths by the command's flags,
// --message and --import-path.
func LoadSchema(file, message string, importPaths ...string) (*Schema, error) {
	decoder, err := schema.Load(file, message, importPaths...)
	if err != nil {
		return nil, fmt.Errorf("schema %w", err)
	}
	return &Schema{decoder}, nil
}
