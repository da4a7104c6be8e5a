package settings

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// reference matches ${PROVIDER:KEY} and ${PROVIDER:PATH:KEY}. The path ends at its
// first colon, as in Java, unless that colon follows a drive's letter.
var reference = regexp.MustCompile(`\$\{([^}:]*):(?:((?:[A-Za-z]:[\\/])?[^}:]*):)?([^}]*)\}`)

// expand replaces the references to the providers that config.providers lists. As in Java it makes
// one pass, and leaves other text alone. Unlike in Java, one that cannot be resolved is an error:
// its text would be sent as the password.
func (t *table) expand(environ []string) {
	providers := splitList(t.get(keyProviders).value)
	for _, e := range t.all(func(key string) bool { return !strings.HasPrefix(key, keyProviders) }) {
		value := reference.ReplaceAllStringFunc(e.value, func(text string) string {
			match := reference.FindStringSubmatch(text)
			name := strings.ToLower(match[1])
			if !slices.Contains(providers, name) {
				if name == "file" || name == "env" {
					t.warnf(e, "${%s:...} stays as it is, because %s does not list %[1]s", name, keyProviders)
				}
				return text
			}
			value, err := t.provide(name, match[2], match[3], environ)
			if err != nil {
				t.failf(e, "%w", err)
				e.failed = true
				return text
			}
			if isQuoted(strings.TrimSpace(value)) {
				t.warnf(e, "the quotes around what ${%s:...} gives are part of the value, as in Java", name)
			}
			return value
		})
		if value != e.value {
			e.value = strings.TrimSpace(value) // as Java does; a secret's file mostly ends in a line break
		}
		key, _ := canonical(e.key)
		t.entries[key] = e
	}
}

func (t *table) provide(provider, path, key string, environ []string) (string, error) {
	setting := func(name string) string { return t.get(keyProviders + "." + provider + "." + name).value }
	// With no class, the usual names speak for themselves.
	kind := simpleName(setting("class"))
	if kind == "" {
		kind = provider
	}
	switch kind {
	case "EnvVarConfigProvider", "env":
		if path != "" {
			return "", errors.New("a variable has no path or default; write ${env:NAME}")
		}
		return fromEnviron(environ, key, setting("param.allowlist.pattern"))
	case "FileConfigProvider", "file":
		data, err := readAllowed(path, setting("param.allowed.paths"))
		if err != nil {
			return "", err
		}
		return fromProperties(path, data, key)
	case "DirectoryConfigProvider", "dir", "directory":
		if path == "" || key != filepath.Base(key) {
			return "", errors.New("write ${dir:FOLDER:FILE}, with a file that is right in the folder")
		}
		data, err := readAllowed(filepath.Join(path, key), setting("param.allowed.paths"))
		return decodeText(data), err
	}
	return "", fmt.Errorf("%s.%s.class must be FileConfigProvider, DirectoryConfigProvider or EnvVarConfigProvider", keyProviders, provider)
}

func fromEnviron(environ []string, name, pattern string) (string, error) {
	if pattern != "" {
		if allowed, err := regexp.MatchString("^(?:"+pattern+")$", name); err != nil || !allowed {
			return "", fmt.Errorf("the provider's allowlist.pattern does not match the variable %q", name)
		}
	}
	for _, pair := range slices.Backward(environ) {
		if value, ok := strings.CutPrefix(pair, name+"="); ok {
			return value, nil
		}
	}
	return "", fmt.Errorf("the variable %q is not set", name)
}

func fromProperties(path string, data []byte, key string) (string, error) {
	props, _, err := parseProperties(path, data)
	if err != nil {
		return "", err
	}
	for _, p := range slices.Backward(props) {
		if p.key == key {
			return p.value, nil
		}
	}
	return "", fmt.Errorf("%q has no key %q", path, key)
}

// readAllowed reads a file, if allowed is empty or lists it or a folder above it.
func readAllowed(path, allowed string) ([]byte, error) {
	if path == "" {
		return nil, errors.New("write ${file:PATH:KEY}")
	}
	within := func(root string) bool {
		rest, err := filepath.Rel(resolve(strings.TrimSpace(root)), resolve(path))
		return err == nil && strings.TrimSpace(root) != "" && filepath.IsLocal(rest)
	}
	if allowed != "" && !slices.ContainsFunc(strings.Split(allowed, ","), within) {
		return nil, fmt.Errorf("%q is outside the provider's allowed.paths", path)
	}
	data, err := readAtMost(path, maxFileBytes)
	if err != nil {
		return nil, fmt.Errorf("read %q: %w", path, err)
	}
	return data, nil
}

// resolve makes a path absolute, and follows its links if it exists.
func resolve(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	path, _ = filepath.Abs(path)
	return path
}
