package main

import (
	"strings"
	"testing"
)

func TestEveryPlantStillFitsTheSource(t *testing.T) {
	for _, p := range plants() {
		if p.file == "" {
			continue
		}
		if _, err := p.patched("../../.."); err != nil {
			t.Errorf("%s: %v", p.name, err)
		}
	}
}

func TestPlantWhoseTextHasGoneSaysSo(t *testing.T) {
	p := plant{file: "go.mod", edits: []edit{{"no such text", ""}}}
	if _, err := p.patched("../../.."); err == nil || !strings.Contains(err.Error(), `go.mod has "no such text" 0 times`) {
		t.Errorf("got %v", err)
	}
}
