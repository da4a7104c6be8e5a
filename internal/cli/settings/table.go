package settings

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const envPrefix = "KLEASE_"

// An entry is one setting as the user gave it. The zero entry is one not given.
type entry struct {
	key    string // lower-case; "" if what stood there may be part of a secret
	value  string
	origin string // "client.properties:3", "-X" or a variable's name
	rank   int    // from 1; of two entries for one purpose, the higher wins
}

func (e entry) String() string {
	if e.key == "" {
		return e.origin
	}
	return e.origin + ": " + e.key
}

func (e entry) errorf(format string, args ...any) error {
	if strings.HasPrefix(e.value, `"`) || strings.HasPrefix(e.value, "'") {
		format += " (quotes are part of a value, so remove them)"
	}
	return fmt.Errorf("%s: %w", e, fmt.Errorf(format, args...))
}

// A table holds the winning entry for each key.
type table struct {
	entries  map[string]entry // by canonical key; unknown security keys are here too
	added    int
	warnings []string
}

// gather adds the sources from the weakest to the strongest.
func gather(src Sources) (*table, error) {
	t := &table{entries: map[string]entry{}}
	if src.File != "" {
		if err := t.addFile(src.File); err != nil {
			return nil, err
		}
	}
	t.addEnviron(src.Environ)
	if err := t.addPairs(src.Pairs); err != nil {
		return nil, err
	}
	if src.Brokers != "" {
		t.add(entry{key: keyBrokers, value: src.Brokers, origin: "-b"})
	}
	if src.Group != "" {
		t.add(entry{key: keyGroup, value: src.Group, origin: "-G"})
	}
	return t, nil
}

func (t *table) addFile(path string) error {
	data, err := readAtMost(path, maxFileBytes)
	if err != nil {
		return fmt.Errorf("read %s: %w", path, err)
	}
	props, warnings, err := parseProperties(path, data)
	if err != nil {
		return err
	}
	t.warnings = append(t.warnings, warnings...)
	if len(props) == 0 {
		t.warnf(entry{origin: path}, "the file has no settings in it")
	}
	for _, p := range props {
		e := entry{key: strings.ToLower(p.key), value: p.value, origin: fmt.Sprintf("%s:%d", path, p.line)}
		switch {
		case (isKnown(e.key) || p.assigned && keyShape.MatchString(e.key)) && t.add(e):
			t.warnOfShellHabits(e)
		case p.assigned && keyShape.MatchString(e.key):
			t.warnf(e, "unknown key, ignored")
		case strings.Contains(dotted(p.key+" "+p.value), keyProtocol):
			// Such as a shell's export, or a line of YAML or JSON.
			return fmt.Errorf("%s: write this line as %s=VALUE", e.origin, keyProtocol)
		default:
			t.warnf(entry{origin: e.origin}, "not a setting that klease knows, ignored")
		}
	}
	return nil
}

// warnOfShellHabits points out what other formats would strip. Unnoticed, it
// makes `group.id=a # ours` a different group.
func (t *table) warnOfShellHabits(e entry) {
	if isQuoted(e.value) {
		t.warnf(e, "the quotes are part of the value, as in Java and kcat")
	}
	if e.key != keyPassword && e.key != keyJAAS && trailingComment.MatchString(e.value) {
		t.warnf(e, "the comment is part of the value, as in Java and kcat; give it a line of its own")
	}
}

var trailingComment = regexp.MustCompile(`\s[#;]`)

// addEnviron passes over empty variables, which templates leave behind, and
// over those that name no key: klease's prefix has other uses.
func (t *table) addEnviron(environ []string) {
	for _, pair := range environ {
		name, value, _ := strings.Cut(pair, "=")
		if rest, ok := strings.CutPrefix(name, envPrefix); ok && value != "" {
			if key := dotted(rest); hasSecurityPrefix(key) || isKnown(key) {
				t.add(entry{key: key, value: value, origin: name})
			}
		}
	}
}

func (t *table) addPairs(pairs []string) error {
	for i, pair := range pairs {
		key, value, ok := strings.Cut(pair, "=")
		e := entry{key: strings.ToLower(strings.TrimSpace(key)), value: value, origin: "-X"}
		if !ok || !keyShape.MatchString(e.key) {
			return fmt.Errorf("-X number %d is not KEY=VALUE with a key such as client.id", i+1)
		}
		if !isKnown(e.key) && !hasSecurityPrefix(e.key) {
			return e.errorf("unknown key; docs/client-settings.md lists the keys")
		}
		t.add(e)
	}
	return nil
}

// add reports whether it kept the entry. It keeps an unknown security key so
// that it can be refused later, unless a stronger source has emptied it by then.
func (t *table) add(e entry) bool {
	key, known := canonical(e.key)
	if !known && !hasSecurityPrefix(key) && !strings.HasSuffix(dotted(key), keyProtocol) {
		return false
	}
	if key != keyPassword {
		e.value = strings.TrimSpace(e.value)
	}
	t.added++
	e.rank = t.added
	t.entries[key] = e
	return true
}

// get returns the strongest entry among keys that serve one purpose. An empty
// value cancels its own key only.
func (t *table) get(keys ...string) entry {
	var best entry
	for _, key := range keys {
		if e := t.entries[key]; e.value != "" && e.rank > best.rank {
			best = e
		}
	}
	return best
}

// first returns the earliest entry with a value whose key matches.
func (t *table) first(match func(key string) bool) (entry, bool) {
	var found []entry
	for key, e := range t.entries {
		if e.value != "" && match(key) {
			found = append(found, e)
		}
	}
	if len(found) == 0 {
		return entry{}, false
	}
	return slices.MinFunc(found, func(a, b entry) int { return a.rank - b.rank }), true
}

func (t *table) warnf(e entry, format string, args ...any) {
	t.warnings = append(t.warnings, e.errorf(format, args...).Error())
}

// keyShape matches what is safe to quote as a key. A line of a password or of
// base64 that has lost its backslash is read as a key too.
var keyShape = regexp.MustCompile(`^([a-z][a-z0-9_-]{0,40}(\.[a-z0-9_-]{1,40}){1,10}|acks|debug|retries|username|password)$`)

func isKnown(key string) bool {
	_, known := canonical(key)
	return known
}

func hasSecurityPrefix(key string) bool {
	family, _, _ := strings.Cut(key, ".")
	return family == "security" || family == "sasl" || family == "ssl"
}

func dotted(name string) string {
	return strings.NewReplacer("_", ".", "-", ".").Replace(strings.ToLower(name))
}

func isQuoted(value string) bool {
	return len(value) >= 2 && value[0] == value[len(value)-1] && (value[0] == '"' || value[0] == '\'')
}
