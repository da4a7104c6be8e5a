// Package settings sets a pool up from the client.properties that kcat or the Java tools read:
// TLS, SASL, the group's timeouts, the isolation level, fetch sizes and so on.
// docs/client-settings.md lists the keys.
//
//	s, err := settings.Load("client.properties")
//	...
//	p, err := pool.New(pool.Config{Cluster: s.Cluster, Consumer: s.Consumer})
//	...
//	l, err := p.Acquire(ctx, pool.Key{Cluster: s.Brokers, Group: s.Group, Topic: "events"})
//
// A security setting is honoured or refused: none falls back to plain text. An error names the line
// and the key, and no error or log line shows a password, a token or a private key.
//
// A store's content, not its declared type, says whether it is PEM, JKS or PKCS12. A key may be encrypted
// with AES or 3DES, from a password hashed with SHA-1, SHA-256 or scrypt. A PKCS12 file can have one key. If
// it has none, its certificates must be marked as trusted, as keytool -importcert does. ssl.protocol is
// checked and has no effect. Each JAAS login module but ScramLoginModule implies its mechanism.
//
// What a file leaves out has the pool's default, not Java's: read_committed, and the earliest record.
// Keys for what a pool does in its own way have no effect. Whatever enable.auto.commit says, only
// what is marked is committed. The counterpart of max.poll.interval.ms is [pool.Config.LeaseTimeout].
//
// The command's KLEASE_ variables are not read, since a program may have a file for each of several
// clusters. Give a secret with [Set], or with a config provider such as ${env:NAME}.
//
// This package links the AWS SDK's credentials, for MSK. Packages pool and lease do not link it.
package settings
