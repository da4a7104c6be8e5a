package settings

import (
	"cmp"
	"fmt"
	"log/slog"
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
	failed bool   // its value could not be had, and an error says so already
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

// A table holds the winning entry for each key, and what is wrong with them.
type table struct {
	entries  map[string]entry // by canonical key; unknown security keys are here too
	added    int
	library  bool // as in Sources
	warnings []string
	errs     []error
	log      *slog.Logger // for what happens after Load
}

// gather adds the sources from the weakest to the strongest. Its error is a file that cannot be read at all.
func gather(src Sources) (*table, error) {
	t := &table{entries: map[string]entry{}, library: src.Library, log: cmp.Or(src.Log, slog.New(slog.DiscardHandler))}
	if err := t.addFile(src.File, src.Text); err != nil {
		return nil, err
	}
	if !t.library {
		t.addEnviron(src.Environ)
	}
	t.addPairs(src.Pairs)
	if src.Brokers != "" {
		t.add(entry{key: keyBrokers, value: src.Brokers, origin: "-b"})
	}
	if src.Group != "" {
		t.add(entry{key: keyGroup, value: src.Group, origin: "-G"})
	}
	t.expand(src.Environ)
	for _, e := range t.all(isKnown) {
		if strings.Contains(e.value, "\ufffd") { // It would be another password, or another group.
			t.failf(e, `the value is not UTF-8; save its file as UTF-8, or write such letters as \u00e9`)
		}
	}
	return t, nil
}

// addFile reads the file at path, or with no path takes data for its content.
func (t *table) addFile(path string, data []byte) (err error) {
	switch {
	case path != "":
		if data, err = readAtMost(path, maxFileBytes); err != nil {
			return fmt.Errorf("read %s: %w", path, err)
		}
	case data == nil:
		return nil
	case len(data) > maxFileBytes:
		return fmt.Errorf("the text is longer than the limit of %d bytes", maxFileBytes)
	default:
		path = "text"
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
		case isIdle(e.key) || isForOthers(e.key):
		case p.assigned && keyShape.MatchString(e.key):
			t.warnf(e, "unknown key, ignored")
		case strings.Contains(dotted(p.key+" "+p.value), keyProtocol):
			// Such as a shell's export, or a line of YAML or JSON.
			t.failf(entry{origin: e.origin}, "write this line as %s=VALUE", keyProtocol)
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
	if !isSecret(e.key) && trailingComment.MatchString(e.value) {
		t.warnf(e, "the comment is part of the value, as in Java and kcat; give it a line of its own")
	}
}

var trailingComment = regexp.MustCompile(`\s[#;]`)

// addEnviron passes over empty variables, which templates leave behind, and
// over those that name no key: klease's prefix has other uses.
func (t *table) addEnviron(environ []string) {
	// A flag's variable goes last, and so beats its key's.
	for _, ofFlag := range []bool{false, true} {
		for _, pair := range environ {
			name, value, _ := strings.Cut(pair, "=")
			if key, isFlag := keyOf(name); key != "" && isFlag == ofFlag && value != "" {
				t.add(entry{key: key, value: value, origin: name})
			}
		}
	}
}

// keyOf returns the key that a variable sets, or "".
func keyOf(variable string) (key string, isFlag bool) {
	rest, ok := strings.CutPrefix(variable, envPrefix)
	switch key := dotted(rest); {
	case !ok:
	case rest == "BROKERS":
		return keyBrokers, true
	case rest == "GROUP":
		return keyGroup, true
	case hasSecurityPrefix(key) || isKnown(key):
		return key, false
	}
	return "", false
}

// IsVariable reports whether Load reads a variable of the environment.
func IsVariable(name string) bool {
	key, _ := keyOf(name)
	return key != ""
}

// orVariable is for a message that asks for a key. It names the key's variable, if that is read.
func (t *table) orVariable(key string) string {
	if t.library {
		return key
	}
	return key + " (or " + envPrefix + strings.ToUpper(strings.ReplaceAll(key, ".", "_")) + ")"
}

func (t *table) addPairs(pairs []string) {
	origin := "-X"
	if t.library {
		origin = "Set"
	}
	for i, pair := range pairs {
		key, value, ok := strings.Cut(pair, "=")
		e := entry{key: strings.ToLower(strings.TrimSpace(key)), value: value, origin: origin}
		switch {
		case !ok || !keyShape.MatchString(e.key):
			t.errs = append(t.errs, fmt.Errorf("%s number %d is not KEY=VALUE with a key such as client.id", origin, i+1))
		case isKnown(e.key):
			t.add(e)
		case isIdle(e.key):
			t.warnf(e, "has no effect in klease")
		case hasSecurityPrefix(e.key):
			t.add(e)
		default:
			t.failf(e, "unknown key; docs/client-settings.md lists the keys")
		}
	}
}

// add reports whether it kept the entry. It keeps an unknown security key so
// that it can be refused later, unless a stronger source has emptied it by then.
func (t *table) add(e entry) bool {
	key, known := canonical(e.key)
	if !known && (isIdle(key) || !hasSecurityPrefix(key) && !strings.HasSuffix(dotted(key), keyProtocol)) {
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

// all returns the entries with a value whose keys match, the earliest first.
func (t *table) all(match func(key string) bool) []entry {
	var found []entry
	for key, e := range t.entries {
		if e.value != "" && match(key) {
			found = append(found, e)
		}
	}
	slices.SortFunc(found, func(a, b entry) int { return a.rank - b.rank })
	return found
}

func (t *table) warnf(e entry, format string, args ...any) {
	t.warnings = append(t.warnings, e.errorf(format, args...).Error())
}

// failf records an error. The caller goes on, so that all errors come at once.
func (t *table) failf(e entry, format string, args ...any) {
	if !e.failed {
		t.errs = append(t.errs, e.errorf(format, args...))
	}
}

// keyShape matches what is safe to quote as a key. A line of a password or of
// base64 that has lost its backslash is read as a key too.
var keyShape = regexp.MustCompile(`^([a-z][a-z0-9_-]{0,40}(\.[a-z0-9_-]{1,40}){1,10}|acks|debug|retries|username|password)$`)

func isKnown(key string) bool {
	_, known := canonical(key)
	return known
}

func isSecret(key string) bool {
	return key == keyJAAS || strings.HasSuffix(key, ".password") || strings.HasSuffix(key, ".secret")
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
