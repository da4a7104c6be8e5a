#!/usr/bin/env bash
# Starts and stops the services that the tests use, for CI and for contributors.
set -euo pipefail

usage() {
	cat >&2 <<'END'
usage: services.sh COMMAND
  start                 start Apache Kafka, MinIO and an Iceberg REST catalog, empty, on 127.0.0.1
  env                   print the variables that point the tests at them
  stop                  stop them and delete their data
  restart-kafka [NODE]  restart one broker cleanly, or each in turn
  kill-kafka NODE       kill -9 a broker; nodes count from 1
  start-kafka NODE      bring a killed broker back
  restart-minio         restart MinIO cleanly
  crash-minio           kill -9 MinIO, and bring it back
  start-catalog         add the catalog to services that were started without it, or bring it back
  kill-catalog          kill -9 the catalog
  tool CLASS ARGS...    run one of Kafka's Java tools

  KLEASE_SERVICES_PORT     the first of 40 ports (19100)
  KLEASE_SERVICES_DIR      data, logs and certificates ($TMPDIR/klease-services-PORT)
  KLEASE_SERVICES_BROKERS  1 or 3 (1)
  KLEASE_SERVICES_MINIO    0 starts Kafka alone (1)
  KLEASE_SERVICES_CATALOG  0 or 1 (as MinIO); its tables are in MinIO, or without it in a folder
  KLEASE_SERVICES_HEAP     each broker's heap (512m)

Needs Java 17, openssl and curl; the first start needs javac, mvn, micromamba and python3 too.
END
	exit 2
}

die() {
	echo "services.sh: $*" >&2
	exit 1
}

here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/klease-test
port=${KLEASE_SERVICES_PORT:-19100}
dir=${KLEASE_SERVICES_DIR:-${TMPDIR:-/tmp}/klease-services-$port}
[[ $dir == /* ]] || dir=$PWD/$dir
brokers=${KLEASE_SERVICES_BROKERS:-1}
minio=${KLEASE_SERVICES_MINIO:-1}
catalog=${KLEASE_SERVICES_CATALOG:-$minio}
heap=${KLEASE_SERVICES_HEAP:-512m}

# A running instance keeps the shape that it was started with.
state=$dir/klease-services.state
if [[ ${1:-} != start && -f $state ]]; then
	read -r port brokers minio heap <"$state"
fi
[[ $port =~ ^[1-9][0-9]{3,4}$ ]] && ((port >= 1024 && port + 40 <= 32768)) ||
	die "KLEASE_SERVICES_PORT must be from 1024 to 32728, below the ephemeral ports"
[[ $brokers == [13] ]] || die "KLEASE_SERVICES_BROKERS must be 1 or 3"
[[ $minio == [01] ]] || die "KLEASE_SERVICES_MINIO must be 0 or 1"
[[ $catalog == [01] ]] || die "KLEASE_SERVICES_CATALOG must be 0 or 1"

# MinIO has the base port, and the catalog base+2. Node N's listeners follow one another from base+10N.
listeners=(PLAINTEXT SSL MTLS SASL_PLAINTEXT SASL_SSL CONTROLLER OAUTH)
user=klease
password=klease-test-secret
kms_key=klease-test-key
certs=$dir/certs
catalog_port=$((port + 2))

# java_flags favour a quick start on few cores over peak speed.
java_flags=(-XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:-UsePerfData
	-Djava.net.preferIPv4Stack=true -cp "$cache/kafka-libs/*")

nodes() { seq "$brokers"; }

address() { # NODE LISTENER
	local i
	for i in "${!listeners[@]}"; do
		[[ ${listeners[i]} != "$2" ]] || echo "127.0.0.1:$((port + 10 * $1 + i))"
	done
}

bootstrap() { # LISTENER
	local n
	for n in $(nodes); do address "$n" "$1"; done | paste -sd, -
}

install_kafka() {
	local libs=$cache/kafka-libs fresh
	! cmp -s "$here/pom.xml" "$libs/pom.xml" || return 0
	mkdir -p "$cache"
	fresh=$(mktemp -d "$libs.XXXXXX")
	mvn -B -q -f "$here/pom.xml" dependency:copy-dependencies -DoutputDirectory="$fresh" >&2 ||
		{ rm -rf "$fresh" && die "Maven could not fetch Kafka"; }
	cp "$here/pom.xml" "$fresh/"
	rm -rf "$libs"
	mv "$fresh" "$libs"
}

# The catalog's own libraries come first, because Kafka has older versions of some.
catalog_path=$cache/catalog-libs:$cache/catalog-libs/*:$cache/kafka-libs/*

install_catalog() {
	local libs=$cache/catalog-libs fresh
	! cmp -s <(cat "$here"/catalog/*) "$libs/sources" || return 0
	fresh=$(mktemp -d "$libs.XXXXXX")
	# Kafka's logger needs Kafka's slf4j.
	{ mvn -B -q -f "$here/catalog/pom.xml" dependency:copy-dependencies -DexcludeGroupIds=org.slf4j -DoutputDirectory="$fresh" &&
		javac -proc:none -cp "$fresh/*:$cache/kafka-libs/*" -d "$fresh" "$here/catalog/Catalog.java"; } >&2 ||
		{ rm -rf "$fresh" && die "the catalog could not be fetched and compiled"; }
	cat "$here"/catalog/* >"$fresh/sources"
	rm -rf "$libs"
	mv "$fresh" "$libs"
}

find_program() { PATH=$PATH:$cache/conda/bin command -v "$1"; }

install_conda() {
	! { find_program minio && find_program duckdb; } >/dev/null || return 0
	local verb=create
	[[ ! -d $cache/conda/conda-meta ]] || verb=install
	micromamba "$verb" -q -y -p "$cache/conda" --override-channels -c conda-forge minio-server duckdb-cli >&2 ||
		die "micromamba could not install MinIO and DuckDB; put both on PATH, or set KLEASE_SERVICES_MINIO=0"
}

install_python() {
	local venv=$cache/python
	! cmp -s "$here/requirements.txt" "$venv/requirements.txt" || return 0
	{ python3 -m venv "$venv" &&
		"$venv/bin/pip" install -q --disable-pip-version-check --no-compile --only-binary :all: -r "$here/requirements.txt"; } >&2 ||
		die "pip could not install requirements.txt, which needs Python 3.11 or later with venv"
	cp "$here/requirements.txt" "$venv/"
}

make_certificates() (
	mkdir -p "$certs"
	cd "$certs"
	for name in ca broker client; do
		openssl genpkey -algorithm EC -pkeyopt ec_paramgen_curve:P-256 -out "$name.key"
	done
	openssl req -x509 -key ca.key -subj /CN=klease-test-ca -days 365 -out ca.pem
	for name in broker client; do
		openssl req -new -key "$name.key" -subj "/CN=$name" |
			openssl x509 -req -CA ca.pem -CAkey ca.key -CAcreateserial -days 365 \
				-extfile <(echo subjectAltName=IP:127.0.0.1) -out "$name.pem"
	done
	cat broker.key broker.pem >broker-keystore.pem
	# The tests' token servers sign with this key, and the brokers check against its JWKS.
	openssl genpkey -algorithm RSA -out token.key
	modulus=$(openssl rsa -in token.key -noout -modulus | sed 's/.*=//; s/../\\x&/g')
	modulus=$(printf '%b' "$modulus" | openssl base64 -A | tr '+/' '-_' | tr -d =)
	echo "{\"keys\":[{\"kty\":\"RSA\",\"kid\":\"test\",\"alg\":\"RS256\",\"e\":\"AQAB\",\"n\":\"$modulus\"}]}" >jwks.json
)

broker_settings() { # NODE
	local n name bound voters in_sync=$((brokers / 2 + 1))
	bound=$(for name in "${listeners[@]}"; do echo "$name://$(address "$1" "$name")"; done | paste -sd, -)
	voters=$(for n in $(nodes); do echo "$n@$(address "$n" CONTROLLER)"; done | paste -sd, -)
	cat <<END
node.id=$1
process.roles=broker,controller
log.dirs=$dir/kafka-$1
listeners=$bound
advertised.listeners=$bound
listener.security.protocol.map=PLAINTEXT:PLAINTEXT,SSL:SSL,MTLS:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT,OAUTH:SASL_PLAINTEXT
inter.broker.listener.name=PLAINTEXT
controller.listener.names=CONTROLLER
controller.quorum.voters=$voters
auto.create.topics.enable=false
num.network.threads=1
num.io.threads=4

default.replication.factor=$brokers
min.insync.replicas=$in_sync
offsets.topic.replication.factor=$brokers
offsets.topic.num.partitions=3
transaction.state.log.replication.factor=$brokers
transaction.state.log.min.isr=$in_sync
transaction.state.log.num.partitions=3

# A client that names a rack is sent to the replica there.
broker.rack=rack-$1
replica.selector.class=org.apache.kafka.common.replica.RackAwareReplicaSelector

# Short waits, so that tests are quick.
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=6000
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=500
group.consumer.heartbeat.interval.ms=200
group.consumer.min.heartbeat.interval.ms=200
group.consumer.session.timeout.ms=6000
group.consumer.min.session.timeout.ms=1000
group.consumer.assignment.interval.ms=0
group.coordinator.append.linger.ms=0
transaction.abort.timed.out.transaction.cleanup.interval.ms=500
log.initial.task.delay.ms=0
log.retention.check.interval.ms=500
log.segment.delete.delay.ms=1000
log.cleaner.backoff.ms=500
log.cleaner.dedupe.buffer.size=8388608
log.index.size.max.bytes=1048576

ssl.keystore.type=PEM
ssl.keystore.location=$certs/broker-keystore.pem
ssl.truststore.type=PEM
ssl.truststore.location=$certs/ca.pem
listener.name.mtls.ssl.client.auth=required
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512

listener.name.oauth.sasl.enabled.mechanisms=OAUTHBEARER
listener.name.oauth.oauthbearer.sasl.jaas.config=org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="unused";
listener.name.oauth.oauthbearer.sasl.server.callback.handler.class=org.apache.kafka.common.security.oauthbearer.OAuthBearerValidatorCallbackHandler
listener.name.oauth.oauthbearer.connections.max.reauth.ms=3600000
sasl.oauthbearer.jwks.endpoint.url=file://$certs/jwks.json
sasl.oauthbearer.expected.audience=kafka
sasl.oauthbearer.expected.issuer=klease-test
sasl.oauthbearer.clock.skew.seconds=0

# Only the users that a test makes are held to ACLs.
authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
super.users=User:ANONYMOUS;User:$user;User:CN=client
END
	for name in sasl_plaintext sasl_ssl; do
		cat <<END
listener.name.$name.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required user_$user="$password";
listener.name.$name.scram-sha-256.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
listener.name.$name.scram-sha-512.sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required;
END
	done
}

tool() { java -Xmx256m "${java_flags[@]}" -Dorg.slf4j.simpleLogger.defaultLogLevel=warn "$@"; }

# running also checks that the process is ours: a stale file may name another by now.
running() { # NAME
	[[ -f $dir/$1.pid && $(ps -ww -o args= -p "$(<"$dir/$1.pid")") == *"$dir/$1"* ]]
}

launch() { # NAME COMMAND...
	local name=$1
	shift
	: >"$dir/$name.log.new"
	[[ ! -f $dir/$name.log ]] || cat "$dir/$name.log" >>"$dir/$name.earlier.log"
	mv "$dir/$name.log.new" "$dir/$name.log"
	# In a process group of its own, a service outlives the test that restarted it.
	set -m
	nohup "$@" </dev/null >>"$dir/$name.log" 2>&1 &
	set +m
	echo $! >"$dir/$name.pid"
	disown
}

launch_kafka() { # NODE
	launch "kafka-$1" java "-Xmx$heap" "${java_flags[@]}" -Dorg.slf4j.simpleLogger.showDateTime=true \
		-Dorg.slf4j.simpleLogger.dateTimeFormat=HH:mm:ss.SSS \
		"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls=file://$certs/jwks.json" kafka.Kafka "$dir/kafka-$1.properties"
}

launch_minio() {
	MINIO_ROOT_USER=$user MINIO_ROOT_PASSWORD=$password MINIO_KMS_SECRET_KEY=$kms_key:$(<"$dir/kms.key") \
		MINIO_UPDATE=off MINIO_CALLHOME_ENABLE=off MINIO_BROWSER=off \
		launch minio "$(find_program minio)" server --address "127.0.0.1:$port" --certs-dir "$dir/minio-certs" "$dir/minio"
}

# MinIO must be up, if it was started.
launch_catalog() {
	local warehouse=$dir/warehouse
	if ((minio)); then
		warehouse=s3://warehouse
		# The bucket is there already if the catalog ran before.
		curl -s --noproxy '*' -m 30 -o /dev/null -X PUT --aws-sigv4 aws:amz:us-east-1:s3 -u "$user:$password" \
			-H 'x-amz-content-sha256: UNSIGNED-PAYLOAD' "http://127.0.0.1:$port/warehouse"
	fi
	# The servlet would log a stack trace for each lost commit. Its answers carry their causes anyway.
	launch catalog java -Xmx256m "${java_flags[@]}" -cp "$catalog_path" -Dorg.slf4j.simpleLogger.defaultLogLevel=warn \
		-Dorg.slf4j.simpleLogger.log.org.apache.iceberg.rest.RESTCatalogServlet=off \
		Catalog "$catalog_port" "$dir/catalog.db" "warehouse=$warehouse" "s3.endpoint=http://127.0.0.1:$port" \
		s3.path-style-access=true client.region=us-east-1 "s3.access-key-id=$user" "s3.secret-access-key=$password"
}

await() { # NAME CHECK...
	local name=$1 deadline=$((SECONDS + 180))
	shift
	while sleep 0.2 && running "$name" && ((SECONDS < deadline)); do
		! "$@" || return 0
	done
	tail -n 30 "$dir/$name.log" >&2
	die "$name did not come up; see $dir/$name.log"
}

await_kafka() { await "kafka-$1" grep -q 'Kafka Server started' "$dir/kafka-$1.log"; }

await_minio() { await minio curl -fs --noproxy '*' -m 5 -o /dev/null "http://127.0.0.1:$port/minio/health/cluster"; }

await_catalog() { await catalog curl -fs --noproxy '*' -m 5 -o /dev/null "http://127.0.0.1:$catalog_port/v1/namespaces"; }

halt() { # NAME SIGNAL
	local deadline=$((SECONDS + 90))
	! running "$1" || kill "-$2" "$(<"$dir/$1.pid")"
	while running "$1"; do
		((SECONDS < deadline)) || die "$1 did not stop on SIG$2; see $dir/$1.log"
		sleep 0.1
	done
	rm -f "$dir/$1.pid"
}

# Kafka makes its two internal topics on first use, which would be a test's wait.
warm_up() {
	local servers
	servers=$(bootstrap PLAINTEXT)
	tool org.apache.kafka.tools.TopicCommand --bootstrap-server "$servers" --create --topic warm-up &&
		tool org.apache.kafka.tools.ProducerPerformance --bootstrap-server "$servers" --topic warm-up \
			--num-records 1 --record-size 1 --throughput -1 --transactional-id warm-up &&
		tool org.apache.kafka.tools.consumer.ConsoleConsumer --bootstrap-server "$servers" --topic warm-up \
			--group warm-up --from-beginning --max-messages 1 --timeout-ms 60000 2>&1 |
		grep 'total of 1 messages'
}

halt_all() {
	local name
	for name in kafka-1 kafka-2 kafka-3 minio catalog; do halt "$name" KILL; done
}

stop() {
	# Only a folder that start made is deleted.
	[[ -f $state ]] || return 0
	halt_all
	rm -rf "$dir"
}

start() {
	local n name cluster
	for name in kafka-1 kafka-2 kafka-3 minio catalog; do
		! running "$name" || die "$name is already running in $dir; stop it first"
	done
	stop
	[[ ! -e $dir || -z $(ls -A "$dir") ]] || die "$dir is not empty; choose another KLEASE_SERVICES_DIR"
	install_kafka
	((minio == 0)) || install_conda
	((minio + catalog == 0)) || install_python
	((catalog == 0)) || install_catalog
	mkdir -p "$dir"
	echo "$port $brokers $minio $heap" >"$state"
	# A failed start leaves its logs and no process.
	trap 'halt_all; echo "services.sh: start failed; the logs are in $dir" >&2' EXIT

	if ((minio)); then
		openssl rand -base64 32 >"$dir/kms.key"
		launch_minio
	fi
	make_certificates 2>"$dir/openssl.log"
	cluster=$(openssl rand 16 | openssl base64 | tr '+/' 'ab' | tr -d =)
	for n in $(nodes); do
		broker_settings "$n" >"$dir/kafka-$n.properties"
		tool kafka.tools.StorageTool format --config "$dir/kafka-$n.properties" --cluster-id "$cluster" \
			--add-scram "SCRAM-SHA-256=[name=$user,password=$password]" \
			--add-scram "SCRAM-SHA-512=[name=$user,password=$password]" >>"$dir/format.log"
	done
	for n in $(nodes); do launch_kafka "$n"; done
	((minio == 0)) || await_minio
	((catalog == 0)) || launch_catalog
	for n in $(nodes); do await_kafka "$n"; done
	warm_up >"$dir/warm-up.log" 2>&1 || die "Kafka could not carry a transaction to a group; see $dir/warm-up.log"
	((catalog == 0)) || await_catalog
	trap - EXIT
}

print_env() {
	local pair pairs=(
		"KLEASE_SERVICES_DIR=$dir"
		"KLEASE_SERVICES_PORT=$port"
		"KLEASE_SERVICES_BROKERS=$brokers"
		"KLEASE_TEST_SERVICES=$here/services.sh"
		"KLEASE_TEST_KAFKA=$(bootstrap PLAINTEXT)"
		"KLEASE_TEST_KAFKA_SSL=$(bootstrap SSL)"
		"KLEASE_TEST_KAFKA_MTLS=$(bootstrap MTLS)"
		"KLEASE_TEST_KAFKA_SASL_PLAINTEXT=$(bootstrap SASL_PLAINTEXT)"
		"KLEASE_TEST_KAFKA_SASL_SSL=$(bootstrap SASL_SSL)"
		"KLEASE_TEST_KAFKA_ACLS=$(bootstrap SASL_PLAINTEXT)"
		"KLEASE_TEST_KAFKA_OAUTH=$(bootstrap OAUTH)"
		"KLEASE_TEST_KAFKA_TOKEN_KEY=$certs/token.key"
		"KLEASE_TEST_KAFKA_USER=$user"
		"KLEASE_TEST_KAFKA_PASSWORD=$password"
		"KLEASE_TEST_KAFKA_CA=$certs/ca.pem"
		"KLEASE_TEST_KAFKA_CERT=$certs/client.pem"
		"KLEASE_TEST_KAFKA_KEY=$certs/client.key"
	)
	((minio == 0)) || pairs+=(
		"KLEASE_TEST_DUCKDB=$(find_program duckdb)"
		"KLEASE_TEST_S3=http://127.0.0.1:$port"
		"KLEASE_TEST_S3_KMS_KEY=$kms_key"
		"AWS_ENDPOINT_URL=http://127.0.0.1:$port"
		"AWS_ACCESS_KEY_ID=$user"
		"AWS_SECRET_ACCESS_KEY=$password"
		"AWS_REGION=us-east-1"
		"AWS_EC2_METADATA_DISABLED=true"
	)
	[[ ! -f $dir/catalog.db ]] || pairs+=("KLEASE_TEST_CATALOG=http://127.0.0.1:$catalog_port")
	[[ $minio == 0 && ! -f $dir/catalog.db ]] || pairs+=("KLEASE_TEST_PYTHON=$cache/python/bin/python")
	for pair in "${pairs[@]}"; do echo "export ${pair%%=*}='$(sed "s/'/'\\\\''/g" <<<"${pair#*=}")'"; done
}

need_started() { [[ -f $state ]] || die "nothing was started in $dir; run services.sh start"; }

need_node() { # NODE
	need_started
	[[ $1 == [1-3] ]] && (($1 <= brokers)) || die "NODE must be from 1 to $brokers"
}

restart_minio() { # SIGNAL
	need_started
	((minio)) || die "MinIO was not started in $dir"
	halt minio "$1"
	launch_minio
	await_minio
}

main() {
	local n command=${1:-}
	shift || usage
	case $command in
	start) start ;;
	stop) stop ;;
	env)
		need_started
		print_env
		;;
	restart-kafka)
		for n in ${1:-$(nodes)}; do
			need_node "$n"
			halt "kafka-$n" TERM
			launch_kafka "$n"
			await_kafka "$n"
		done
		;;
	kill-kafka)
		need_node "${1:-}"
		halt "kafka-$1" KILL
		;;
	start-kafka)
		need_node "${1:-}"
		running "kafka-$1" || launch_kafka "$1"
		await_kafka "$1"
		;;
	restart-minio) restart_minio TERM ;;
	crash-minio) restart_minio KILL ;;
	start-catalog)
		need_started
		install_python
		install_catalog
		running catalog || launch_catalog
		await_catalog
		;;
	kill-catalog)
		need_started
		halt catalog KILL
		;;
	tool)
		(($# > 0)) || usage
		install_kafka
		tool "$@"
		;;
	*) usage ;;
	esac
}

main "$@"
