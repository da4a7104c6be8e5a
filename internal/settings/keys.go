package settings

import (
	"slices"
	"strings"
)

// The keys that klease reads, in Java's spelling where there are two.
const (
	keyBrokers        = "bootstrap.servers"
	keyGroup          = "group.id"
	keyInstanceID     = "group.instance.id"
	keyGroupProtocol  = "group.protocol"
	keyStrategy       = "partition.assignment.strategy"
	keyRemoteAssignor = "group.remote.assignor"
	keySession        = "session.timeout.ms"
	keyHeartbeat      = "heartbeat.interval.ms"
	keyClientID       = "client.id"
	keyRack           = "client.rack"
	keyIsolation      = "isolation.level"
	keyOffsetReset    = "auto.offset.reset"
	keyMetadataAge    = "metadata.max.age.ms"
	keyRefresh        = "topic.metadata.refresh.interval.ms"
	keyFetchBytes     = "fetch.max.bytes"
	keyFetchMinBytes  = "fetch.min.bytes"
	keyPartitionBytes = "max.partition.fetch.bytes"
	keyFetchWait      = "fetch.max.wait.ms"
	keyMetricsPush    = "enable.metrics.push"
	keyProviders      = "config.providers"

	keyProtocol      = "security.protocol"
	keyMechanism     = "sasl.mechanism"
	keyJAAS          = "sasl.jaas.config"
	keyUsername      = "sasl.username"
	keyPassword      = "sasl.password"
	keyLoginHandler  = "sasl.login.callback.handler.class"
	keyClientHandler = "sasl.client.callback.handler.class"

	keyTokenURL       = "sasl.oauthbearer.token.endpoint.url"
	keyOAuthID        = "sasl.oauthbearer.client.credentials.client.id"
	keyOAuthSecret    = "sasl.oauthbearer.client.credentials.client.secret"
	keyScope          = "sasl.oauthbearer.scope"
	keyExtensions     = "sasl.oauthbearer.extensions"
	keyOAuthMethod    = "sasl.oauthbearer.method"
	keyGrantType      = "sasl.oauthbearer.grant.type"
	keyRetriever      = "sasl.oauthbearer.jwt.retriever.class"
	keyURLEncode      = "sasl.oauthbearer.header.urlencode"
	keyConnectTimeout = "sasl.login.connect.timeout.ms"
	keyReadTimeout    = "sasl.login.read.timeout.ms"
	keyHTTPSCA        = "https.ca.location"
	keyHTTPSCAPEM     = "https.ca.pem"

	keyTruststore         = "ssl.truststore.location"
	keyTruststorePEM      = "ssl.truststore.certificates"
	keyTruststoreType     = "ssl.truststore.type"
	keyTruststorePassword = "ssl.truststore.password"
	keyCA                 = "ssl.ca.location"
	keyCAPEM              = "ssl.ca.pem"
	keyKeystore           = "ssl.keystore.location"
	keyKeystoreChain      = "ssl.keystore.certificate.chain"
	keyKeystoreKey        = "ssl.keystore.key"
	keyKeystoreType       = "ssl.keystore.type"
	keyKeystorePassword   = "ssl.keystore.password"
	keyCert               = "ssl.certificate.location"
	keyCertPEM            = "ssl.certificate.pem"
	keyKey                = "ssl.key.location"
	keyKeyPEM             = "ssl.key.pem"
	keyKeyPassword        = "ssl.key.password"
	keyHostCheck          = "ssl.endpoint.identification.algorithm"
	keyVerify             = "enable.ssl.certificate.verification"
	keyTLSProtocol        = "ssl.protocol"
	keyTLSVersions        = "ssl.enabled.protocols"
	keyCiphers            = "ssl.cipher.suites"
)

// registryPrefix goes before a TLS key that is meant for the schema registry.
const registryPrefix = "schema.registry."

// canonical gives the one name under which a lower-case key is kept, and
// whether klease reads that key.
func canonical(key string) (string, bool) {
	if key, ok := registryKey(key); ok {
		return key, true
	}
	switch key {
	case "metadata.broker.list":
		return keyBrokers, true
	case "sasl.mechanisms":
		return keyMechanism, true
	case "fetch.wait.max.ms":
		return keyFetchWait, true
	case "fetch.message.max.bytes":
		return keyPartitionBytes, true
	case "sasl.oauthbearer.client.id":
		return keyOAuthID, true
	case "sasl.oauthbearer.client.secret":
		return keyOAuthSecret, true
	case keyBrokers, keyGroup, keyInstanceID, keyGroupProtocol, keyStrategy, keyRemoteAssignor, keySession, keyHeartbeat,
		keyClientID, keyRack, keyIsolation, keyOffsetReset, keyMetadataAge, keyRefresh,
		keyFetchBytes, keyFetchMinBytes, keyPartitionBytes, keyFetchWait, keyMetricsPush, keyProviders,
		keyProtocol, keyMechanism, keyJAAS, keyUsername, keyPassword, keyLoginHandler, keyClientHandler,
		keyTokenURL, keyOAuthID, keyOAuthSecret, keyScope, keyExtensions, keyOAuthMethod, keyGrantType, keyRetriever,
		keyURLEncode, keyConnectTimeout, keyReadTimeout, keyHTTPSCA, keyHTTPSCAPEM:
		return key, true
	}
	return key, isTLSKey(strings.TrimPrefix(key, registryPrefix)) || strings.HasPrefix(key, keyProviders+".")
}

func isTLSKey(key string) bool {
	return slices.Contains([]string{
		keyTruststore, keyTruststorePEM, keyTruststoreType, keyTruststorePassword, keyCA, keyCAPEM,
		keyKeystore, keyKeystoreChain, keyKeystoreKey, keyKeystoreType, keyKeystorePassword,
		keyCert, keyCertPEM, keyKey, keyKeyPEM, keyKeyPassword,
		keyHostCheck, keyVerify, keyTLSProtocol, keyTLSVersions, keyCiphers,
	}, key)
}

// isIdle reports whether a consumer's key only tunes what klease does in a way of its own.
// To pass over one changes neither what is stored nor how safe the connection is.
func isIdle(key string) bool {
	return inList(key, `
		enable.auto.commit auto.commit. enable.auto.offset.store offset.store. enable.partition.eof check.crcs
		max.poll. queued. fetch.queue.backoff.ms fetch.error.backoff.ms receive.message.max.bytes
		key.deserializer value.deserializer specific.avro.reader allow.auto.create.topics exclude.internal.topics
		client.dns.lookup bootstrap.resolve.timeout.ms broker.address. socket. send.buffer.bytes receive.buffer.bytes
		connections.max.idle.ms reconnect.backoff. retry.backoff. request.timeout.ms default.api.timeout.ms
		coordinator.query.interval.ms metadata.recovery. topic.metadata. api.version. broker.version.fallback
		metrics. statistics.interval.ms log.connection.close log_level auto.include.jmx.reporter client.software.
		sasl.kerberos. sasl.login.refresh. sasl.login.retry.
		sasl.oauthbearer.scope.claim.name sasl.oauthbearer.sub.claim.name sasl.oauthbearer.clock.skew.seconds
		sasl.oauthbearer.jwks. sasl.oauthbearer.expected.
		ssl.keymanager.algorithm ssl.trustmanager.algorithm ssl.secure.random.implementation`)
}

// isForOthers reports whether a key is for another client that shares the file: a producer, or a registry's.
func isForOthers(key string) bool {
	return inList(key, `
		acks request.required.acks retries message.send.max.retries linger.ms batch. buffer.memory queue.buffering. compression.
		enable.idempotence max.in.flight max.in.flight. max.block.ms max.request.size message.max.bytes metadata.max.idle.ms
		delivery.timeout.ms message.timeout.ms partitioner partitioner. transactional.id transaction.timeout.ms
		key.serializer value.serializer auto.register.schemas schema.registry. basic.auth. bearer.auth.`)
}

// inList looks for key among words, of which one that ends in a dot is a prefix.
func inList(key, words string) bool {
	return slices.ContainsFunc(strings.Fields(words), func(word string) bool {
		return key == word || strings.HasSuffix(word, ".") && strings.HasPrefix(key, word)
	})
}
