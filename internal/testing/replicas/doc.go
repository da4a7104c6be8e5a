// Package replicas tests leases on Apache Kafka with three brokers. In each test, the keys of many topics share
// their connections and a member, and records are produced throughout. Every key must get exactly its log,
// or exactly the documented error.
//
// The tests kill brokers, so they run one after another, and nothing else may use the instance meanwhile.
// Without three brokers they are skipped:
//
//	export KLEASE_SERVICES_BROKERS=3 KLEASE_SERVICES_MINIO=0
//	internal/testing/services/services.sh start
//	eval "$(internal/testing/services/services.sh env)"
//	go test -count 1 ./internal/testing/replicas
//	internal/testing/services/services.sh stop
package replicas
