// Package output says which store a builder writes to, in the two places where Kafka lets others see
// that: a member's client ID, and a commit's metadata. docs/segment-format.md gives both forms.
package output

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// An Output is one store, as one process sees it.
type Output struct {
	// ID is kept in the store, so it is the same wherever a folder is mounted. Two machines' own
	// disks have different ones, whatever their paths.
	ID string

	Path string // of the folder, or the bucket's URL; empty if the store does not say
	Host string // that has the folder at that path; empty for a bucket
}

var idForm = regexp.MustCompile(`^\w{1,64}$`)

// ValidID reports whether an Output's ID fits a client ID and a commit's metadata.
func ValidID(id string) bool { return idForm.MatchString(id) }

// Shown returns a sink's ID as Kafka gets it. Others can see it there, and a user's may be a URL with a password.
func Shown(id string) string {
	if ValidID(id) {
		return id
	}
	digest := sha256.Sum256([]byte(id))
	return fmt.Sprintf("%x", digest[:8])
}

// A Located store says where it is, as klease's own do.
type Located interface {
	Location() (host, path string)
}

// maxPathBytes keeps a client ID short, since every request has it.
const maxPathBytes = 200

func (o Output) shortPath() string {
	if len(o.Path) <= maxPathBytes {
		return o.Path
	}
	return "…" + strings.ToValidUTF8(o.Path[len(o.Path)-maxPathBytes+len("…"):], "")
}

// Same reports whether two processes write to one store. A copy of a store has its ID too, but can
// be told from it by its path. Only a folder on another machine may be the same one at another path.
func (o Output) Same(other Output) bool {
	elsewhere := o.Host != other.Host && o.Host != "" && other.Host != ""
	return o.ID == other.ID && (o.Path == "" || other.Path == "" || elsewhere || o.shortPath() == other.shortPath())
}

func (o Output) String() string {
	switch {
	case o.Path == "":
		return "the output with ID " + o.ID
	case o.Host == "":
		return fmt.Sprintf("%q", o.Path)
	}
	return fmt.Sprintf("%q on %q", o.Path, o.Host)
}

// A Writer is a member of a group that writes to an Output.
type Writer struct {
	Output
	Since int64 // when it began to, in Unix milliseconds
}

// ClientID adds the Writer to a client ID, in the characters that Kafka's tools expect of one.
func (w Writer) ClientID(base string) string {
	return fmt.Sprintf("%s_klease1.%s.%d.%s", base, w.ID, w.Since, base64.RawURLEncoding.EncodeToString([]byte(w.Host+" "+w.shortPath())))
}

var clientIDForm = regexp.MustCompile(`_klease1\.(\w+)\.(\d{1,18})\.([\w-]+)$`)

// WriterOf is the inverse of ClientID. It reports false for any other client.
func WriterOf(clientID string) (w Writer, ok bool) {
	m := clientIDForm.FindStringSubmatch(clientID)
	if m == nil {
		return Writer{}, false
	}
	place, err := base64.RawURLEncoding.DecodeString(m[3])
	w.ID = m[1]
	w.Since, _ = strconv.ParseInt(m[2], 10, 64) // The pattern has checked it.
	w.Host, w.Path, _ = strings.Cut(string(place), " ")
	return w, err == nil
}

// A Stamp is what klease puts in a commit's metadata.
type Stamp struct {
	By     string // from Digest
	Output string // the ID of the store that the commit mirrors; empty unless a builder made it
}

// Digest stands for a member ID in a Stamp. Brokers limit the metadata, and such an ID can be long.
func Digest(member string) string {
	sum := sha256.Sum256([]byte(member))
	return fmt.Sprintf("%x", sum[:6])
}

func (s Stamp) String() string {
	return strings.TrimSuffix("klease1 by="+s.By+" output="+s.Output, " output=")
}

var stampForm = regexp.MustCompile(`^klease1 by=(\w+)(?: output=(\w+))?$`)

// StampOf is the inverse of Stamp.String. Any other metadata gives the zero Stamp.
func StampOf(metadata string) Stamp {
	if m := stampForm.FindStringSubmatch(metadata); m != nil {
		return Stamp{By: m[1], Output: m[2]}
	}
	return Stamp{}
}
