#!/usr/bin/env bash
# Starts and stops the PostgreSQL that the tests of examples/postgres use, for CI and for contributors.
set -euo pipefail

usage() {
	cat >&2 <<'END'
usage: postgres.sh COMMAND
  start  start PostgreSQL, empty, on 127.0.0.1
  env    print the variable that points the tests at it
  stop   stop it and delete its data

It takes the settings of services.sh, and runs with or without those services:
  KLEASE_SERVICES_PORT  PostgreSQL has the port after this one (19100)
  KLEASE_SERVICES_DIR   its folder is this name with -postgres added ($TMPDIR/klease-services-PORT)

Needs micromamba and openssl. PostgreSQL refuses to run as root, so root runs it as nobody, who must be able to reach the folder.
END
	exit 2
}

die() {
	echo "postgres.sh: $*" >&2
	exit 1
}

version=18
base=${KLEASE_SERVICES_PORT:-19100}
[[ $base =~ ^[1-9][0-9]{3,4}$ ]] && ((base >= 1024 && base <= 32728)) ||
	die "KLEASE_SERVICES_PORT must be from 1024 to 32728, below the ephemeral ports"
dir=${KLEASE_SERVICES_DIR:-${TMPDIR:-/tmp}/klease-services-$base}
[[ $dir == /* ]] || dir=$PWD/$dir
dir=${dir%/}-postgres

# Only start makes this file, so it also marks a folder that stop may delete.
url_file=$dir/klease-postgres.url
# The server's user can write here, and nowhere else in the folder.
home=$dir/server

as_server() (
	cd /
	((EUID != 0)) || exec setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups "$@"
	exec "$@"
)

pg_ctl() { as_server "$dir/conda/bin/pg_ctl" --silent --pgdata "$home/data" "$@"; }

started() { [[ -O $dir && -f $url_file ]]; }

running() { started && pg_ctl status >/dev/null 2>&1; }

stop() {
	started || return 0
	! running || pg_ctl stop --mode immediate
	rm -rf "$dir"
}

start() {
	local port=$((base + 1)) password
	! running || die "PostgreSQL is already running in $dir; stop it first"
	stop
	[[ ! -e $dir ]] || die "$dir exists; choose another KLEASE_SERVICES_DIR"
	umask 022
	mkdir -p "$(dirname "$dir")"
	mkdir "$dir"
	password=$(openssl rand -hex 16)
	(umask 077 && echo "postgres://klease:$password@127.0.0.1:$port/postgres" >"$url_file")
	as_server test -x "$dir" || die "the user nobody cannot reach $dir; choose another KLEASE_SERVICES_DIR"

	# The programs go beside the data, because the server's user cannot read root's cache. micromamba downloads them only once.
	micromamba create -q -y -p "$dir/conda" --override-channels -c conda-forge "postgresql=$version" >&2 ||
		die "micromamba could not install PostgreSQL"

	mkdir -m 700 "$home"
	echo "$password" >"$home/password"
	((EUID != 0)) || chown -R nobody "$home"
	as_server "$dir/conda/bin/initdb" --pgdata "$home/data" --username klease --pwfile "$home/password" \
		--auth scram-sha-256 --encoding UTF8 --locale C --no-sync >"$dir/initdb.log" || die "initdb failed; see $dir/initdb.log"
	if ! pg_ctl start --log "$home/postgres.log" \
		--options "-c listen_addresses=127.0.0.1 -c port=$port -c unix_socket_directories= -c fsync=off"; then
		tail -n 30 "$home/postgres.log" >&2
		die "PostgreSQL did not come up; see $home/postgres.log"
	fi
}

case ${1:-} in
start) start ;;
stop) stop ;;
env)
	running || die "PostgreSQL is not running in $dir; run postgres.sh start"
	echo "export KLEASE_TEST_POSTGRES='$(<"$url_file")'"
	;;
*) usage ;;
esac
