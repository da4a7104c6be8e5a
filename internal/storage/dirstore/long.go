package dirstore

import (
	"path"
	"strings"
)

// A segment's name repeats that of its topic's folder, which can have 249 bytes, and file systems take 255.
// On disk, a name that is too long has a mark in place of the repeat.
const (
	maxFileName = 255
	repeatMark  = "~" // which no topic's name has
)

// onDisk returns the path that a name has within the root.
func onDisk(name string) string {
	folder, file := path.Split(name)
	top, _, _ := strings.Cut(folder, "/")
	if rest, repeats := strings.CutPrefix(file, top); len(file) > maxFileName && repeats {
		return folder + repeatMark + rest
	}
	return name
}

// inStore is the inverse of onDisk, for a file in a folder.
func inStore(folder, file string) string {
	top, _, _ := strings.Cut(folder, "/")
	if rest, marked := strings.CutPrefix(file, repeatMark); marked && len(top)+len(rest) > maxFileName {
		return top + rest
	}
	return file
}
