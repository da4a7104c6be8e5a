package layout

import (
	"encoding/json"
	"errors"
	"io"

	"github.com/klease-io/klease/internal/output"
)

// OutputFile is at the top of a store, and holds its ID.
const OutputFile = "_klease.output"

const outputVersion = 1

type storedOutput struct {
	Version int    `json:"version"`
	ID      string `json:"id"`
}

// WriteOutput writes the stored form of an ID.
func WriteOutput(w io.Writer, id string) error {
	return json.NewEncoder(w).Encode(storedOutput{outputVersion, id})
}

// ReadOutput reads the ID from a file of the given size.
func ReadOutput(f io.ReaderAt, size int64) (id string, _ error) {
	data, err := readVersioned(f, size, outputVersion)
	if err != nil {
		return "", err
	}
	var stored storedOutput
	if err := json.Unmarshal(data, &stored); err != nil {
		return "", err
	}
	if !output.ValidID(stored.ID) {
		return "", errors.New("the ID is missing, or is not up to 64 letters and digits")
	}
	return stored.ID, nil
}
