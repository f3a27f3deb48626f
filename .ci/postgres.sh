# shellcheck shell=bash
# A throw-away Postgres on loopback. Debian's refuses to run as root.

as_nobody() { (cd / && setpriv --reuid=65534 --regid=65534 --clear-groups "$@"); }

free_port() { python3 -c 'import socket; s = socket.create_server(("127.0.0.1", 0)); print(s.getsockname()[1])'; }

start_postgres() {
  local port
  port=$(free_port)
  postgres_bin=$(find /usr/lib/postgresql -maxdepth 2 -name bin | sort -V | tail -1)
  postgres_dir=$1
  install -d -o 65534 "$postgres_dir"
  as_nobody "$postgres_bin/initdb" -D "$postgres_dir/data" -U postgres -A trust -E UTF8 >/dev/null
  as_nobody "$postgres_bin/pg_ctl" -D "$postgres_dir/data" -l "$postgres_dir/log" -w start \
    -o "-p $port -k $postgres_dir -c listen_addresses=127.0.0.1 -c max_connections=300" >/dev/null
  export POSTGRES_URL=postgres://postgres@127.0.0.1:$port/postgres
}

stop_postgres() {
  [[ -z ${postgres_dir:-} ]] || as_nobody "$postgres_bin/pg_ctl" -D "$postgres_dir/data" -m immediate stop >/dev/null
}
