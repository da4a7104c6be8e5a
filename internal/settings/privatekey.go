package settings

import (
	"bytes"
	"crypto"
	"crypto/cipher"
	"crypto/des"
	"crypto/sha1"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/binary"
	"encoding/pem"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"unicode/utf16"

	"github.com/youmark/pkcs8"
)

// unsupported matches the libraries' errors for a cipher or a hash that they lack. They have no type for those.
var unsupported = regexp.MustCompile(`^pkcs8: (unsupported|only PBES2)|^x509: unknown encryption`)

// parseKey reads a private key, and decrypts it if need be. passwordKey is for the errors.
func parseKey(block *pem.Block, password, passwordKey string) (crypto.PrivateKey, error) {
	if block.Type != "ENCRYPTED PRIVATE KEY" && len(block.Headers) == 0 {
		return parsePlainKey(block.Bytes)
	}
	if password == "" {
		return nil, fmt.Errorf("the key is encrypted; set %s", passwordKey)
	}
	key, err := decryptKey(block, password)
	switch {
	case err == nil:
		return key, nil
	case unsupported.MatchString(err.Error()):
		return nil, errors.New("the key's encryption is not supported; `openssl pkcs8 -topk8 -v2 aes256 -in FILE` converts it")
	}
	return nil, fmt.Errorf("%s is wrong, or the key is damaged", passwordKey)
}

func parsePlainKey(der []byte) (crypto.PrivateKey, error) {
	if key, err := x509.ParsePKCS8PrivateKey(der); err == nil {
		return key, nil
	}
	if key, err := x509.ParsePKCS1PrivateKey(der); err == nil {
		return key, nil
	}
	if key, err := x509.ParseECPrivateKey(der); err == nil {
		return key, nil
	}
	return nil, errors.New("the key is damaged, or is not RSA, ECDSA or Ed25519")
}

func decryptKey(block *pem.Block, password string) (_ crypto.PrivateKey, err error) {
	defer func() {
		if recover() != nil { // The library does not check the lengths in a damaged key.
			err = errors.New("damaged")
		}
	}()
	if len(block.Headers) > 0 {
		der, err := x509.DecryptPEMBlock(block, []byte(password)) //nolint:staticcheck // Weak, but it is the user's own file.
		if err != nil {
			return nil, err
		}
		return parsePlainKey(der)
	}
	var info struct {
		Algorithm pkix.AlgorithmIdentifier
		Data      []byte
	}
	if _, err := asn1.Unmarshal(block.Bytes, &info); err != nil {
		return nil, err
	}
	if !info.Algorithm.Algorithm.Equal(asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 12, 1, 3}) {
		return pkcs8.ParsePKCS8PrivateKey(block.Bytes, []byte(password))
	}

	// PBE-SHA1-3DES, which the library lacks, and in which keys are kept for Java's client.
	var params struct {
		Salt       []byte
		Iterations int
	}
	if _, err := asn1.Unmarshal(info.Algorithm.Parameters.FullBytes, &params); err != nil {
		return nil, err
	}
	const forKey, forIV = 1, 2
	tripleDES, err := des.NewTripleDESCipher(derive(forKey, password, params.Salt, params.Iterations)[:24])
	if err != nil {
		return nil, err
	}
	iv := derive(forIV, password, params.Salt, params.Iterations)[:des.BlockSize]
	cipher.NewCBCDecrypter(tripleDES, iv).CryptBlocks(info.Data, info.Data)
	return x509.ParsePKCS8PrivateKey(info.Data) // It stops before the padding.
}

// derive returns the first 40 bytes that RFC 7292, appendix B.2, derives with SHA-1.
func derive(purpose byte, password string, salt []byte, iterations int) (derived []byte) {
	const size = sha1.BlockSize
	fill := func(b []byte) []byte { return bytes.Repeat(b, size)[:(len(b)+size-1)/size*size] }
	var wide []byte
	for _, unit := range utf16.Encode([]rune(password + "\x00")) {
		wide = binary.BigEndian.AppendUint16(wide, unit)
	}
	input := slices.Concat(fill(salt), fill(wide))
	for range 2 {
		sum := sha1.Sum(slices.Concat(fill([]byte{purpose}), input))
		for range iterations - 1 {
			sum = sha1.Sum(sum[:])
		}
		derived = append(derived, sum[:]...)
		// Each block of the input, as a number, grows by the repeated sum and by one.
		for block := range slices.Chunk(input, size) {
			carry := 1
			for i := size - 1; i >= 0; i-- {
				carry += int(block[i]) + int(sum[i%len(sum)])
				block[i], carry = byte(carry), carry>>8
			}
		}
	}
	return derived
}
