package typed_test

import (
	"os/exec"
	"regexp"
	"testing"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
)

func TestOnlyThisPackageLinksTheEncodingsLibraries(t *testing.T) {
	t.Parallel()
	libraries := regexp.MustCompile(`twmb/avro|pkg/sr|protobuf|protocompile|go-faster`)
	linked := func(packages ...string) string {
		out, err := exec.CommandContext(t.Context(), "go", append([]string{"list", "-deps"}, packages...)...).Output()
		kt.Must(t, err)
		return string(libraries.Find(out))
	}
	kt.Equal(t, "this package links one", linked(".") != "", true)
	kt.Equal(t, "the others link", linked("../../pool", "../../lease", "..", "../parquet"), "")
}
