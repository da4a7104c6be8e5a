package brokers

import (
	"net"
	"slices"
	"strings"
	"testing"
)

func TestEverySpellingGivesTheCanonicalList(t *testing.T) {
	for _, c := range []struct{ in, want, scheme string }{
		{"a:9092,b:9092", "a:9092,b:9092", ""},
		{" b:9092, a:9092 ", "a:9092,b:9092", ""},
		{"a:9092,b:9092,", "a:9092,b:9092", ""},
		{"B,a,A:9092,a:09092", "a:9092,b:9092", ""},
		{"SASL_SSL://a:9092,b:9092", "a:9092,b:9092", "SASL_SSL"},
		{"sasl_ssl://a:9092,SASL_SSL://b:9092", "a:9092,b:9092", "SASL_SSL"},
		{"ssl://a:9093/", "a:9093", "SSL"},
		{"[::1]:9092,[0:0::1]", "[::1]:9092", ""},
		{"[FE80::1%eth0]:1", "[fe80::1%eth0]:1", ""},
		{`a\:9092`, "a:9092", ""},
		{"kafka_1.example.:65535,127.0.0.1", "127.0.0.1:9092,kafka_1.example.:65535", ""},
	} {
		got, err := Parse(c.in)
		if err != nil || got.String() != c.want || got.Scheme != c.scheme {
			t.Errorf("Parse(%q) = %q, scheme %q, %v; want %q, scheme %q", c.in, got, got.Scheme, err, c.want, c.scheme)
		}
	}
}

func TestBadListsAreRefusedByCauseAndWithoutSecrets(t *testing.T) {
	for _, c := range []struct{ in, want string }{
		{"", "empty"},
		{" , ", "empty"},
		{"ssl://a,plaintext://b", "mixes SSL:// and PLAINTEXT://"},
		{"https://a", "unknown scheme"},
		{"a,b:", `entry 2: the port of "b"`},
		{"a:0", "port"},
		{"a:65536", "port"},
		{"a:+1", "port"},
		{"user:hunter2", "port"},
		{":9092", "host is missing"},
		{"::1", "[::1]:9092"},
		{"[a]:9092", "IPv6"},
		{"a:9092 b:9092", "commas"},
		{"a:9092;b:9092", "commas"},
		{"a..b", "stray dot"},
		{`"a:9092"`, `cannot contain '"'`},
		{"ssl://user:hunter2@a:9092", "sasl.password"},
		{"hunter2:x,y@a:9092", "sasl.password"},
		{strings.Repeat("a", maxHostBytes+1), "longer than"},
		{strings.Repeat("a,", maxListBytes), "limit"},
	} {
		_, err := Parse(c.in)
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("Parse(%.40q) = %v; want an error with %q and no secret", c.in, err, c.want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, s := range []string{"a:9092, B", "ssl://a:9093/", "[::1%x]:1", `a\:1`, "u:p@h"} {
		f.Add(s)
	}
	f.Fuzz(func(t *testing.T, in string) {
		l, err := Parse(in)
		if err != nil || len(l.String()) > maxListBytes {
			return
		}
		for _, addr := range l.Addrs {
			if _, _, err := net.SplitHostPort(addr); err != nil {
				t.Fatalf("Parse(%q) gave an address that cannot be dialled: %v", in, err)
			}
		}
		again, err := Parse(l.String())
		if err != nil || !slices.Equal(again.Addrs, l.Addrs) {
			t.Fatalf("Parse(%q) = %q, which parses as %q, %v", in, l, again, err)
		}
	})
}
