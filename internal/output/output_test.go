package output_test

import (
	"strings"
	"testing"

	"github.com/klease-io/klease/internal/output"
	kt "github.com/klease-io/klease/internal/testing/kafkatest"
)

func at(id, path, host string) output.Output { return output.Output{ID: id, Path: path, Host: host} }

func TestVersion1OfAClientIDAndOfAStampIsStillReadAndWritten(t *testing.T) {
	const clientID = "klease_klease1.ABCD.1790000000000.aG9zdCAvZGF0YS9teSBsYWtl"
	writer := output.Writer{Output: at("ABCD", "/data/my lake", "host"), Since: 1_790_000_000_000}
	read, _ := output.WriterOf(clientID)
	kt.Equal(t, "the client ID", writer.ClientID("klease"), clientID)
	kt.Equal(t, "its writer", read, writer)
	for text, stamp := range map[string]output.Stamp{"klease1 by=e31ab643c44f": {By: output.Digest("member")}, "klease1 by=a output=ABCD": {By: "a", Output: "ABCD"}} {
		kt.Equal(t, "the metadata", stamp.String(), text)
		kt.Equal(t, "its stamp", output.StampOf(text), stamp)
	}
	_, named := output.WriterOf("klease")
	kt.Equal(t, "another client names an output", named, false)
	kt.Equal(t, "the stamp of other metadata", output.StampOf("member-1"), output.Stamp{})
}

func TestAStoreIsTheSameOnAnotherMachineButItsCopyIsNot(t *testing.T) {
	long := at("A", strings.Repeat("/é", 500), "one")
	seen, _ := output.WriterOf(output.Writer{Output: long}.ClientID(""))
	for _, c := range []struct {
		a, b output.Output
		same bool
	}{
		{at("A", "/lake", "one"), at("A", "/mnt/lake", "two"), true},
		{at("A", "/lake", "one"), output.Output{ID: "A"}, true},
		{long, seen.Output, true},
		{at("A", "/lake", "one"), at("B", "/lake", "two"), false},
		{at("A", "/lake", "one"), at("A", "/copy", "one"), false},
		{at("A", "/lake", "one"), at("A", "s3://copy", ""), false},
	} {
		kt.Equal(t, c.a.String()+" is "+c.b.String(), [2]bool{c.a.Same(c.b), c.b.Same(c.a)}, [2]bool{c.same, c.same})
	}
}
