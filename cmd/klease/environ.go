package main

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/klease-io/klease/internal/settings"
)

// fromEnviron is the annotation of a flag that its variable has set.
const fromEnviron = "from-environ"

// variable returns the name of a flag's variable. Cobra's own flags have none: images often set KLEASE_VERSION.
func variable(f *pflag.Flag) string {
	if f.Name == "help" || f.Name == "version" {
		return ""
	}
	return "KLEASE_" + strings.ToUpper(strings.ReplaceAll(f.Name, "-", "_"))
}

// setFromEnviron gives each flag that is not on the command line its variable's value.
// An empty one counts as not set, since templates leave those behind.
func setFromEnviron(flags *pflag.FlagSet) error {
	var errs []error
	flags.VisitAll(func(f *pflag.Flag) {
		text := strings.TrimSpace(os.Getenv(variable(f)))
		values := []string{text}
		list, repeats := f.Value.(pflag.SliceValue)
		if repeats || f.Value.Type() == "func" {
			values = strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' })
		}
		if f.Changed && (f.Name == "set" || f.Name == "catalog-set") { // Key by key, or -X client.id=a would drop the variable's security.protocol.
			errs = append(errs, list.Replace(append(values, list.GetSlice()...)))
		}
		if f.Changed || text == "" {
			return
		}
		for _, value := range values {
			if err := f.Value.Set(value); err != nil && f.Value.Type() == "bool" {
				errs = append(errs, fmt.Errorf("%s: use true or false", variable(f)))
			} else if err != nil {
				errs = append(errs, fmt.Errorf("%s: %w", variable(f), err))
			}
		}
		f.Changed = true
		errs = append(errs, flags.SetAnnotation(f.Name, fromEnviron, []string{variable(f)}))
	})
	return errors.Join(errs...)
}

// origins has a line for each flag that a message names and that the user did not type.
func origins(flags *pflag.FlagSet, message string) (lines string) {
	words := strings.FieldsFunc(message, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsPunct(r) && r != '-' })
	flags.VisitAll(func(f *pflag.Flag) {
		if f.Annotations[fromEnviron] != nil && (slices.Contains(words, "--"+f.Name) || f.Shorthand != "" && slices.Contains(words, "-"+f.Shorthand)) {
			lines += fmt.Sprintf("--%s comes from %s.\n", f.Name, variable(f))
		}
	})
	return lines
}

// notOurs matches the variables of the tests, of images, and those that Kubernetes makes for a service named klease.
var notOurs = regexp.MustCompile(`^KLEASE_(TEST_|SERVICES_|VERSION$)|_SERVICE_HOST$|_PORT($|_)`)

// warnOfStrayVariables names those that no command reads, which are mostly misspelt.
func warnOfStrayVariables(root *cobra.Command, log *slog.Logger) {
	known := map[string]bool{}
	for _, cmd := range append(root.Commands(), root) {
		cmd.LocalFlags().VisitAll(func(f *pflag.Flag) { known[variable(f)] = true })
	}
	for _, pair := range os.Environ() {
		name, value, _ := strings.Cut(pair, "=")
		if strings.HasPrefix(name, "KLEASE_") && value != "" && !known[name] && !settings.IsVariable(name) && !notOurs.MatchString(name) {
			log.Warn("this variable is no flag or client setting, and is ignored", "name", name)
		}
	}
}
