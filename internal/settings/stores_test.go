package settings

import (
	"encoding/pem"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// stores was written by testdata/make-stores.sh.
const (
	stores        = "testdata/stores"
	storePassword = "store-" + secret
	keyPass       = "key-" + secret
)

// eachStore returns, for each way to give the CA and the client's key, its settings.
func eachStore(dir string) map[string][]string {
	at := func(key, name string) string { return key + "=" + filepath.Join(dir, name) }
	trust, open, key := keyTruststorePassword+"="+storePassword, keyKeystorePassword+"="+storePassword, keyKeyPassword+"="+keyPass
	ca, cert := at(keyCA, "ca.pem"), at(keyCert, "client.pem")
	return map[string][]string{
		"JKS":                  {at(keyTruststore, "trust.jks"), trust, at(keyKeystore, "keytool.jks"), open, key, keyKeystoreType + "=jks"},
		"JKS with no password": {at(keyTruststore, "trust.jks"), at(keyKeystore, "keytool.jks"), key},
		"one JKS for both":     {at(keyTruststore, "keytool.jks"), trust, at(keyKeystore, "keytool.jks"), open, key},
		"PKCS12":               {at(keyTruststore, "trust.p12"), trust, at(keyKeystore, "keytool.p12"), open, keyTruststoreType + "=PKCS12"},
		"one PKCS12 for both":  {at(keyTruststore, "keytool.p12"), trust, at(keyKeystore, "keytool.p12"), open},
		"PKCS12 called JKS":    {ca, at(keyKeystore, "openssl.p12"), open, keyKeystoreType + "=JKS", keyKeyPassword + "=" + storePassword},
		"legacy PKCS12, DER":   {at(keyCA, "ca.der"), at(keyKeystore, "legacy.p12"), open},
		"AES key":              {ca, cert, at(keyKey, "aes.key"), key},
		"3DES key":             {ca, cert, at(keyKey, "java.key"), key},
		"traditional key":      {ca, cert, at(keyKey, "traditional.key"), key},
	}
}

func TestStoresFromKeytoolAndOpenSSLGiveTheSameCertificates(t *testing.T) {
	t.Parallel()
	clear := tlsConfig(t, mustLoad(t, Sources{Pairs: []string{"security.protocol=SSL",
		keyCA + "=" + stores + "/ca.pem", keyCert + "=" + stores + "/client.pem", keyKey + "=" + stores + "/client.key"}}))
	ca, err := store{entry: entry{key: keyCA, value: stores + "/ca.pem"}}.read()
	check(t, err)
	all := eachStore(stores)
	for _, name := range []string{"java.key", "traditional.key"} {
		text, err := os.ReadFile(stores + "/" + name)
		check(t, err)
		all[name+" on one line"] = append(slices.Clone(all["AES key"]), keyKeyPEM+"="+strings.ReplaceAll(string(text), "\n", ""))
	}
	for name, pairs := range all {
		s := mustLoad(t, Sources{Pairs: append(pairs, "security.protocol=SSL")})
		config := tlsConfig(t, s)
		if len(config.Certificates) != 1 || !config.Certificates[0].Leaf.Equal(clear.Certificates[0].Leaf) ||
			verifyChain(ca.certs, config.RootCAs) != nil || len(s.Warnings) > 0 {
			t.Errorf("%s gave %d certificates, or the wrong ones, and warnings %q", name, len(config.Certificates), s.Warnings)
		}
	}
}

func TestApacheKafkaTakesTheCertificateFromEveryKindOfStore(t *testing.T) {
	t.Parallel()
	c, dir := apacheKafka(t), t.TempDir()
	if out, err := exec.CommandContext(t.Context(), "testdata/make-stores.sh", c.ca, c.cert, c.key, dir).CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	for name, pairs := range eachStore(dir) {
		if err := connect(t, "ssl://"+c.mutualTLS, pairs...); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestAWrongPasswordNamesItsFileAndItsKey(t *testing.T) {
	t.Parallel()
	all, wrong := eachStore(stores), "=wrong-"+secret
	for _, c := range []struct{ store, change, want string }{
		{"JKS", keyTruststorePassword + wrong, `trust.jks": ssl.truststore.password is wrong`},
		{"JKS", keyKeystorePassword + wrong, `keytool.jks": ssl.keystore.password is wrong`},
		{"JKS", keyKeyPassword + wrong, `keytool.jks": ssl.key.password is wrong`},
		{"JKS", keyKeyPassword + "=", `keytool.jks": the key has a password of its own; set ssl.key.password`},
		{"JKS", keyKeystore + "=" + stores + "/trust.jks", "holds no private key"},
		{"PKCS12", keyTruststorePassword + wrong, `trust.p12": ssl.truststore.password is wrong`},
		{"PKCS12", keyTruststorePassword + "=", `trust.p12": it has a password; set ssl.truststore.password`},
		{"PKCS12", keyKeystorePassword + wrong, `keytool.p12": ssl.keystore.password is wrong`},
		{"PKCS12", keyTruststore + "=" + stores + "/unmarked.p12", "openssl pkcs12 -nokeys"},
		{"AES key", keyKeyPassword + wrong, `aes.key": ssl.key.password is wrong`},
		{"AES key", keyKeyPassword + "=", `aes.key": the key is encrypted; set ssl.key.password`},
		{"AES key", keyKey + "=" + stores + "/sha512.key", `sha512.key": the key's encryption is not supported`},
		{"3DES key", keyKeyPassword + wrong, `java.key": ssl.key.password is wrong`},
		{"traditional key", keyKeyPassword + wrong, `traditional.key": ssl.key.password is wrong`},
	} {
		wantRefusal(t, Sources{Pairs: append(slices.Clone(all[c.store]), "security.protocol=SSL", c.change)}, c.want)
	}
}

func TestAStoreThatIsCutShortIsRefused(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"keytool.jks", "keytool.p12"} {
		data, err := os.ReadFile(stores + "/" + name)
		check(t, err)
		for _, size := range []int{0, 5, len(data) / 2, len(data) - 1} {
			path := writeFile(t, name, string(data[:size]))
			wantRefusal(t, Sources{Pairs: append(eachStore(stores)["JKS"], "security.protocol=SSL", keyKeystore+"="+path)}, name)
		}
	}
}

func TestADamagedEncryptedKeyIsAnErrorAndNoPanic(t *testing.T) {
	t.Parallel()
	text, err := os.ReadFile(stores + "/aes.key")
	check(t, err)
	block, _ := pem.Decode(text)
	block.Bytes[76] ^= 0x10 // the length of its IV
	path := writeFile(t, "aes.key", string(pem.EncodeToMemory(block)))
	wantRefusal(t, Sources{Pairs: append(eachStore(stores)["AES key"], "security.protocol=SSL", keyKey+"="+path)}, "damaged")
}
