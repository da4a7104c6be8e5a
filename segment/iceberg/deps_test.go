package iceberg_test

import (
	"os/exec"
	"regexp"
	"testing"

	kt "github.com/klease-io/klease/internal/testing/kafkatest"
)

func TestOnlyThisPackageLinksIcebergsLibraryAndNothingLinksItsHeavyPart(t *testing.T) {
	t.Parallel()
	linked := func(pattern string, packages ...string) string {
		out, err := exec.CommandContext(t.Context(), "go", append([]string{"list", "-deps"}, packages...)...).Output()
		kt.Must(t, err)
		return string(regexp.MustCompile(pattern).Find(out))
	}
	kt.Equal(t, "this package links", linked("iceberg-go", "."), "iceberg-go")
	kt.Equal(t, "the others link", linked("iceberg-go", "..", "../typed", "../parquet", "../s3", "../segmenttest", "../../retry", "../../metrics", "../../settings"), "")
	kt.Equal(t, "the command links", linked("iceberg-go/(table|catalog)", "../../cmd/klease"), "")
}
