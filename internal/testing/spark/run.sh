#!/usr/bin/env bash
# Has Apache Spark read and change tables that klease writes, with no catalog and in a REST catalog. CI does not run it.
#
#	internal/testing/spark/run.sh [TEXT...]    only the checks with one of these in their names, such as rest/rollback
#
# It uses the services that the environment names, or else starts its own. The first run downloads about 600 MB.
set -euo pipefail
here=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
services=$here/../services/services.sh
kept=${TMPDIR:-/tmp}/klease-spark

if ! cmp -s "$here/requirements.txt" "$kept/requirements.txt"; then
	python3 -m venv "$kept/venv"
	"$kept/venv/bin/pip" install -q --disable-pip-version-check -r "$here/requirements.txt"
	for jar in iceberg-spark-runtime-4.1_2.13 iceberg-aws-bundle; do
		mvn -B -q dependency:copy "-Dartifact=org.apache.iceberg:$jar:1.12.0" "-DoutputDirectory=$kept/jars"
	done
	cp "$here/requirements.txt" "$kept/"
fi

work=$(mktemp -d "$kept/run.XXXXXX")
go -C "$here/../../.." build -o "$work/klease" ./cmd/klease
if [[ -z ${KLEASE_TEST_CATALOG:-} || -z ${KLEASE_TEST_S3:-} ]]; then
	export KLEASE_SERVICES_PORT=21900 KLEASE_SERVICES_DIR=$work/services
	trap '"$services" stop' EXIT
	"$services" start
	eval "$("$services" env)"
fi

cd "$work"
if ! TZ=UTC SPARK_LOCAL_IP=127.0.0.1 "$kept/venv/bin/python" -B -u "$here/main.py" "$kept/jars" "$@" 2>spark.log; then
	echo "The logs, and the tables that have no catalog, are in $work" >&2
	exit 1
fi
rm -rf "$work"/{klease,warehouse,*.log}
