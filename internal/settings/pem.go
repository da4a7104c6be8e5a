package settings

import (
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"strings"
)

// These ask for no line breaks: continued lines in a properties file lose theirs.
var (
	pemBlock = regexp.MustCompile(`(?s)-----BEGIN ([A-Z0-9 ]{1,40})-----(.*?)-----END [A-Z0-9 ]{1,40}-----`)
	// OpenSSL's traditional way to encrypt a key.
	pemEncryption = regexp.MustCompile(`^Proc-Type:4,ENCRYPTEDDEK-Info:(AES-[0-9]+-CBC,[0-9A-Fa-f]{32}|[A-Z0-9-]+,[0-9A-Fa-f]{16})`)
)

// parsePEM finds the blocks in text, however its lines are broken.
func parsePEM(text string) ([]*pem.Block, error) {
	var blocks []*pem.Block
	for i, match := range pemBlock.FindAllStringSubmatch(text, -1) {
		block := &pem.Block{Type: match[1]}
		// A variable or a flag often has \n written out, and base64 has no backslash.
		body := strings.Join(strings.Fields(strings.ReplaceAll(match[2], `\n`, "")), "")
		if header := pemEncryption.FindStringSubmatch(body); header != nil {
			block.Headers, body = map[string]string{"DEK-Info": header[1]}, body[len(header[0]):]
		}
		var err error
		if block.Bytes, err = base64.StdEncoding.DecodeString(body); err != nil {
			return nil, fmt.Errorf("PEM block %d is damaged: %w", i+1, err)
		}
		blocks = append(blocks, block)
	}
	switch {
	case blocks != nil:
		return blocks, nil
	case strings.Contains(text, "-----BEGIN"):
		return nil, errors.New("the PEM has no END line; in a settings file, end all its lines but the last with a backslash")
	}
	return nil, errors.New("not PEM")
}
