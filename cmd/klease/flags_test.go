package main

import (
	"fmt"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/klease-io/klease/internal/testing/apicheck"
)

func TestTheCommandsAndFlagsAreTheRecordedOnes(t *testing.T) {
	root := new(app).rootCommand()
	var features []string
	for _, cmd := range append(root.Commands(), root) {
		features = append(features, cmd.CommandPath())
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) {
			feature := fmt.Sprintf("%s --%s=%s", cmd.CommandPath(), f.Name, f.DefValue)
			features = append(features, strings.TrimSuffix(feature+" -"+f.Shorthand, " -"))
		})
	}
	apicheck.Compare(t, "testdata/flags.txt", features)
}
