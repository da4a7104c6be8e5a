// Package topics keeps an assignment running for each topic that the command "run" was given, by
// name or by pattern.
package topics

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/klease-io/klease/internal/cli/catalog"
)

// A Selection is topics' names and patterns.
type Selection struct {
	Names    []string
	Patterns []*regexp.Regexp
}

// Select parses lists of names and patterns, and leaves out repeats. A pattern begins with "^", as in kcat.
func Select(lists []string) (s Selection, err error) {
	var words []string
	for _, list := range lists {
		words = append(words, catalog.SplitTopics(list)...)
	}
	for _, word := range words {
		switch {
		case strings.HasPrefix(word, "^"):
			pattern, err := regexp.Compile(word)
			if err != nil {
				return s, fmt.Errorf("the pattern %q: %w", word, err)
			}
			s.Patterns = append(s.Patterns, pattern)
		case !slices.Contains(s.Names, word):
			s.Names = append(s.Names, word)
		}
	}
	return s, nil
}

// matches reports whether a pattern takes the topic. Those of the cluster's own begin with two underscores.
func (s Selection) matches(topic string) bool {
	return !strings.HasPrefix(topic, "__") && slices.ContainsFunc(s.Patterns, func(p *regexp.Regexp) bool { return p.MatchString(topic) })
}
