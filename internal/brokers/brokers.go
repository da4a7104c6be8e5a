// Package brokers reads a bootstrap list as people type it.
//
// Lists that differ only in order, repeats, spaces, host case, a scheme or a
// default port give the same addresses. An error never repeats credentials
// that were written into an address.
package brokers

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
)

const (
	maxListBytes = 64 << 10
	maxHostBytes = 253 // the longest name that DNS allows
	defaultPort  = "9092"
)

// List is a bootstrap list in its one canonical form.
type List struct {
	Addrs  []string // host:port, sorted, with no repeats
	Scheme string   // PLAINTEXT, SSL, SASL_PLAINTEXT, SASL_SSL, or "" if no entry had one
}

// String joins the addresses with commas. It leaves the scheme out.
func (l List) String() string { return strings.Join(l.Addrs, ",") }

// Parse reads a comma-separated list of [scheme://]host[:port] entries, of at
// most 64 KiB.
func Parse(list string) (List, error) {
	if len(list) > maxListBytes {
		return List{}, fmt.Errorf("broker list is %d bytes long; the limit is %d", len(list), maxListBytes)
	}
	// Checked before splitting, because a password may hold a comma.
	if strings.Contains(list, "@") {
		return List{}, errors.New(`broker list contains "@"; give credentials as sasl.username and sasl.password`)
	}
	// Java escapes colons when it writes a properties file, and people copy from those.
	list = strings.ReplaceAll(list, `\:`, ":")

	var l List
	for i, entry := range strings.Split(list, ",") {
		if entry = strings.TrimSpace(entry); entry == "" {
			continue
		}
		// A bad entry is named by position: it may be a connection string, or
		// a line of settings that ran on into this one.
		scheme, addr, err := parseEntry(entry)
		if err != nil {
			return List{}, fmt.Errorf("broker list, entry %d: %w", i+1, err)
		}
		if scheme != "" {
			if l.Scheme != "" && l.Scheme != scheme {
				return List{}, fmt.Errorf("broker list mixes %s:// and %s://; use one scheme", l.Scheme, scheme)
			}
			l.Scheme = scheme
		}
		l.Addrs = append(l.Addrs, addr)
	}
	if len(l.Addrs) == 0 {
		return List{}, errors.New("broker list is empty; give host:port[,host:port...]")
	}
	slices.Sort(l.Addrs)
	l.Addrs = slices.Compact(l.Addrs)
	return l, nil
}

func parseEntry(entry string) (scheme, addr string, err error) {
	if before, after, ok := strings.Cut(entry, "://"); ok {
		scheme, entry = strings.ToUpper(before), after
		if !slices.Contains([]string{"PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"}, scheme) {
			return "", "", errors.New("unknown scheme; use PLAINTEXT://, SSL://, SASL_PLAINTEXT://, SASL_SSL:// or none")
		}
	}
	entry = strings.TrimSuffix(entry, "/")
	if strings.ContainsAny(entry, " \t\r\n;") {
		return "", "", errors.New("an address has a space or a semicolon in it; separate brokers with commas, and put no comment after them")
	}

	host, port := entry, defaultPort
	if i := strings.LastIndexByte(entry, ':'); i > strings.LastIndexByte(entry, ']') {
		host, port = entry[:i], entry[i+1:]
	}
	if host, err = parseHost(host); err != nil {
		return "", "", err
	}
	n, err := strconv.ParseUint(port, 10, 16)
	if err != nil || n == 0 {
		return "", "", fmt.Errorf("the port of %q is not a number from 1 to 65535", host)
	}
	return scheme, net.JoinHostPort(host, strconv.FormatUint(n, 10)), nil
}

func parseHost(host string) (string, error) {
	if strings.HasPrefix(host, "[") && strings.HasSuffix(host, "]") {
		ip, err := netip.ParseAddr(host[1 : len(host)-1])
		if err != nil || !ip.Is6() || strings.ContainsFunc(ip.Zone(), notInName) {
			return "", errors.New("the brackets do not hold an IPv6 address")
		}
		return ip.String(), nil
	}
	switch {
	case host == "":
		return "", errors.New("the host is missing")
	case strings.Contains(host, ":"):
		return "", errors.New("too many colons; write host:port, or [::1]:9092 for IPv6")
	case len(host) > maxHostBytes:
		return "", fmt.Errorf("the host is longer than %d bytes", maxHostBytes)
	case host[0] == '.' || strings.Contains(host, ".."):
		return "", errors.New("the host has a stray dot")
	}
	for _, r := range host {
		if notInName(r) {
			return "", fmt.Errorf("a host cannot contain %q", r)
		}
	}
	return strings.ToLower(host), nil
}

// notInName lets underscores pass: container names have them.
func notInName(r rune) bool {
	return !strings.ContainsRune("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-._", r)
}
