package main

import (
	"strings"

	"github.com/spf13/cobra"

	"github.com/klease-io/klease/internal/cli/ingest"
)

// outputFlags say where run, worker and copy write, and in what format.
type outputFlags struct {
	out    ingest.Output
	format formatFlags
}

func (f *outputFlags) register(cmd *cobra.Command, formats ...string) {
	flags := cmd.Flags()
	flags.StringVar(&f.out.Location, "out", "", "where segments or tables go, `DIR|s3://BUCKET/PREFIX`")
	flags.StringVar(&f.out.KMSKey, "s3-kms-key", "", "have S3 encrypt each file with this KMS `KEY`: an ID, an ARN or an alias")
	f.format.register(cmd, formats...)
}

func (f *outputFlags) parsed() (out ingest.Output, err error) {
	out = f.out
	if out.Format, err = f.format.parsed(); err != nil {
		return out, err
	}
	switch catalog := out.Format.Catalog != ""; {
	case catalog && !out.Format.IsTable():
		return out, wrongf("--catalog needs --format iceberg")
	case catalog && out.Location != "":
		return out, wrongf("give --out or --catalog, not both: a catalog says where its tables are")
	case catalog && out.KMSKey != "":
		return out, wrongf("--s3-kms-key needs --out s3://BUCKET/PREFIX; with --catalog, give --catalog-set s3.sse.key=KEY")
	case !catalog && out.Location == "" && out.Format.IsTable():
		return out, wrongf("no output: give --out, or --catalog and --namespace")
	case !catalog && out.Location == "":
		return out, wrongf("no output: give --out")
	case out.KMSKey != "" && !strings.HasPrefix(out.Location, "s3://"):
		return out, wrongf("--s3-kms-key needs --out s3://BUCKET/PREFIX; a folder is not encrypted")
	}
	return out, nil
}
