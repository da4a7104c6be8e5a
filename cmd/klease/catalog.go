package main

import (
	"net/url"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
)

// catalogFlags name a REST catalog and the tables in it. The catalog's URL and its settings may hold
// secrets, so no error quotes them. They are plain strings until check, since pflag quotes what it refuses.
type catalogFlags struct {
	url, namespace   string
	settings, tables map[string]string // filled in by check

	givenSettings, givenTables []string
}

func (f *catalogFlags) register(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.url, "catalog", "", "iceberg: the `URL` of the REST catalog that has the tables")
	flags.StringVar(&f.namespace, "namespace", "", "iceberg: the `NAMESPACE` of the tables in --catalog")
	flags.StringArrayVar(&f.givenSettings, "catalog-set", nil, "iceberg: a setting of --catalog, `KEY=VALUE`; give secrets in KLEASE_CATALOG_SET, one a line")
	flags.StringArrayVar(&f.givenTables, "table", nil, "iceberg: `TOPIC=NAME` for a table that is not named after its topic")
}

// check returns a usage error for flags that are malformed or lack their catalog. Once it has passed, url is safe to print.
func (f *catalogFlags) check() (err error) {
	f.url, f.namespace = strings.TrimSpace(f.url), strings.TrimSpace(f.namespace)
	u, parseErr := url.Parse(f.url)
	switch {
	case f.url == "" && f.namespace != "":
		return wrongf("--namespace needs --catalog")
	case f.url == "" && len(f.givenSettings) > 0:
		return wrongf("--catalog-set needs --catalog")
	case f.url == "":
	case strings.ContainsAny(f.url, "@?#"):
		return wrongf("--catalog takes no user, password or query in its URL; give the login with --catalog-set, as token=TOKEN or credential=ID:SECRET")
	case parseErr != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https":
		return wrongf("--catalog is not a URL such as https://HOST/PATH")
	case f.namespace == "":
		return wrongf("--catalog needs --namespace")
	}
	if f.settings, err = catalogSettings(f.givenSettings); err != nil {
		return err
	}
	f.tables, err = tableNames(f.givenTables)
	return err
}

var settingKey = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9._-]*$`)

// catalogSettings reads each KEY=VALUE. The last for a key wins, so the command line beats the variable.
func catalogSettings(given []string) (map[string]string, error) {
	settings := map[string]string{}
	for i, pair := range given {
		if pair = strings.TrimSpace(strings.TrimPrefix(pair, "\ufeff")); pair == "" && len(given) > 1 {
			continue // It is a line of the variable with only spaces.
		}
		key, value, _ := strings.Cut(pair, "=")
		key, value = strings.TrimSpace(key), strings.TrimSpace(value)
		// A bare token in base64 ends with equals signs, and would otherwise pass for a key, which may be printed.
		if !settingKey.MatchString(key) || strings.Trim(value, "=") == "" {
			return nil, wrongf("--catalog-set: setting %d of %d is not KEY=VALUE; it is not shown, since it may be a secret", i+1, len(given))
		}
		settings[strings.ToLower(key)] = value
	}
	return settings, nil
}

// tableNames reads each TOPIC=NAME.
func tableNames(given []string) (map[string]string, error) {
	tables, topics := map[string]string{}, map[string]string{}
	for _, pair := range given {
		topic, name, _ := strings.Cut(pair, "=")
		topic, name = strings.TrimSpace(topic), strings.TrimSpace(name)
		switch {
		case topic == "" || name == "":
			return nil, wrongf("--table %q: write it as TOPIC=NAME", pair)
		case tables[topic] != "" && tables[topic] != name:
			return nil, wrongf("--table gives topic %q two tables, %q and %q", topic, tables[topic], name)
		case topics[name] != "" && topics[name] != topic:
			return nil, wrongf("--table gives the table %q to both %q and %q; a table holds one topic", name, topics[name], topic)
		}
		tables[topic], topics[name] = name, topic
	}
	return tables, nil
}
