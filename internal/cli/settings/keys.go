package settings

// The keys that klease reads, in Java's spelling where there are two.
const (
	keyBrokers        = "bootstrap.servers"
	keyGroup          = "group.id"
	keyInstanceID     = "group.instance.id"
	keyGroupProtocol  = "group.protocol"
	keyStrategy       = "partition.assignment.strategy"
	keySession        = "session.timeout.ms"
	keyHeartbeat      = "heartbeat.interval.ms"
	keyClientID       = "client.id"
	keyRack           = "client.rack"
	keyIsolation      = "isolation.level"
	keyOffsetReset    = "auto.offset.reset"
	keyMetadataAge    = "metadata.max.age.ms"
	keyFetchBytes     = "fetch.max.bytes"
	keyPartitionBytes = "max.partition.fetch.bytes"
	keyFetchWait      = "fetch.max.wait.ms"

	keyProtocol  = "security.protocol"
	keyMechanism = "sasl.mechanism"
	keyJAAS      = "sasl.jaas.config"
	keyUsername  = "sasl.username"
	keyPassword  = "sasl.password"

	keyTruststore     = "ssl.truststore.location"
	keyTruststorePEM  = "ssl.truststore.certificates"
	keyTruststoreType = "ssl.truststore.type"
	keyCA             = "ssl.ca.location"
	keyCAPEM          = "ssl.ca.pem"
	keyKeystore       = "ssl.keystore.location"
	keyKeystoreChain  = "ssl.keystore.certificate.chain"
	keyKeystoreKey    = "ssl.keystore.key"
	keyKeystoreType   = "ssl.keystore.type"
	keyCert           = "ssl.certificate.location"
	keyCertPEM        = "ssl.certificate.pem"
	keyKey            = "ssl.key.location"
	keyKeyPEM         = "ssl.key.pem"
	keyHostCheck      = "ssl.endpoint.identification.algorithm"
	keyVerify         = "enable.ssl.certificate.verification"
	keyTLSProtocol    = "ssl.protocol"
	keyTLSVersions    = "ssl.enabled.protocols"
)

// canonical gives the one name under which a lower-case key is kept, and
// whether klease reads that key.
func canonical(key string) (string, bool) {
	switch key {
	case "metadata.broker.list":
		return keyBrokers, true
	case "sasl.mechanisms":
		return keyMechanism, true
	case "fetch.wait.max.ms":
		return keyFetchWait, true
	case keyBrokers, keyGroup, keyInstanceID, keyGroupProtocol, keyStrategy, keySession, keyHeartbeat,
		keyClientID, keyRack, keyIsolation, keyOffsetReset, keyMetadataAge,
		keyFetchBytes, keyPartitionBytes, keyFetchWait,
		keyProtocol, keyMechanism, keyJAAS, keyUsername, keyPassword,
		keyTruststore, keyTruststorePEM, keyTruststoreType, keyCA, keyCAPEM,
		keyKeystore, keyKeystoreChain, keyKeystoreKey, keyKeystoreType, keyCert, keyCertPEM, keyKey, keyKeyPEM,
		keyHostCheck, keyVerify, keyTLSProtocol, keyTLSVersions:
		return key, true
	}
	return key, false
}
