package settings

import (
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
)

// pemBlock asks for no line breaks: continued lines in a properties file lose theirs.
var pemBlock = regexp.MustCompile(`(?s)-----BEGIN ([A-Z0-9 ]{1,40})-----(.*?)-----END [A-Z0-9 ]{1,40}-----`)

// readPEM returns the PEM that an entry holds or names, in standard layout.
func readPEM(e entry) ([]byte, error) {
	if !strings.HasSuffix(e.key, ".location") {
		blocks, err := tidyPEM(e.value)
		if err != nil {
			return nil, e.errorf("%w", err)
		}
		return blocks, nil
	}
	if strings.Contains(e.value, "-----BEGIN") {
		return nil, e.errorf("takes a path; PEM text goes in %s, %s or %s", keyCAPEM, keyCertPEM, keyKeyPEM)
	}
	blocks, err := readPEMPath(e.value, e.key == keyCA)
	if err != nil {
		// With an "=", the path may have run on into the next setting.
		path, _, cut := strings.Cut(e.value, "=")
		if cut {
			path += "=..."
		}
		return nil, e.errorf("read %q: %w", path, err)
	}
	return blocks, nil
}

func readPEMPath(path string, allowFolder bool) ([]byte, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, withoutPath(err)
	case info.IsDir() && allowFolder:
		return readPEMFolder(path)
	case !info.Mode().IsRegular():
		return nil, errors.New("not a regular file, which it must be to be read again for each consumer")
	}
	data, err := readAtMost(path, maxFileBytes)
	if err != nil {
		return nil, err
	}
	return tidyPEM(decodeText(data))
}

// readPEMFolder passes over what is not PEM, as OpenSSL does in /etc/ssl/certs.
func readPEMFolder(dir string) ([]byte, error) {
	files, err := os.ReadDir(dir)
	if err != nil {
		return nil, withoutPath(err)
	}
	var all []byte
	for _, f := range files {
		if blocks, err := readPEMPath(filepath.Join(dir, f.Name()), false); err == nil {
			all = append(all, blocks...)
		}
	}
	return all, nil
}

func tidyPEM(text string) ([]byte, error) {
	var tidy []byte
	for i, match := range pemBlock.FindAllStringSubmatch(text, -1) {
		kind, body := match[1], match[2]
		if strings.HasPrefix(kind, "ENCRYPTED") || strings.Contains(body, "4,ENCRYPTED") {
			return nil, errors.New("encrypted keys are not supported; " + decryptKey)
		}
		// A variable or a flag often has \n written out, and base64 has no backslash.
		der, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(strings.ReplaceAll(body, `\n`, "")), ""))
		if err != nil {
			return nil, fmt.Errorf("PEM block %d is damaged: %w", i+1, err)
		}
		tidy = append(tidy, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})...)
	}
	switch {
	case tidy != nil:
		return tidy, nil
	case strings.Contains(text, "-----BEGIN"):
		return nil, errors.New("the PEM has no END line; in a settings file, end all its lines but the last with a backslash")
	}
	return nil, errors.New("not PEM; JKS, PKCS12 and DER are not supported, so " + convertStore)
}
