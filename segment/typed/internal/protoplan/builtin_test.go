package protoplan

import (
	"io/fs"
	"testing"
)

func TestEveryBuiltinFileCompiles(t *testing.T) {
	for name := range builtinFiles {
		if _, err := Parse(name, func(string) (string, error) { return "", fs.ErrNotExist }); err != nil {
			t.Error(err)
		}
	}
}
