// Package usage tells a wrong call of the command from a failure to do what it asked for.
package usage

import (
	"fmt"
)

// An Error is in how the command was called, and makes it exit with 2.
type Error struct{ Err error }

func (e Error) Error() string { return e.Err.Error() }

// Errorf formats an Error.
func Errorf(format string, args ...any) error { return Error{fmt.Errorf(format, args...)} }
