//go:build !linux && !darwin && !windows

package disk

import "errors"

func renameExclusive(_, _ string) error { return errors.ErrUnsupported }
