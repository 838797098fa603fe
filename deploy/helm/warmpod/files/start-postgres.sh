#!/bin/sh
# Starts the bundled PostgreSQL with the given arguments. It needs only initdb and postgres from the image.
set -eu

# Runs statements, one a line, with no server listening. A failing one is not logged: it may hold the password.
offline() {
  postgres --single -D "$1" -c exit_on_error=on -c log_min_error_statement=panic postgres >/dev/null
}

# The folder gets its name last, so a first start that is cut short is simply repeated.
if [ ! -d "$PGDATA" ]; then
  rm -rf "$PGDATA.new"
  initdb -D "$PGDATA.new" --username=postgres --auth=reject --encoding=UTF8 --locale=C
  printf '%s\n' 'create role warmpod login' 'create database warmpod owner warmpod' | offline "$PGDATA.new"
  mv "$PGDATA.new" "$PGDATA"
fi

# Mounting a volume can widen the mode, which PostgreSQL refuses.
chmod 700 "$PGDATA"

# After a crash this file names process 1, which PostgreSQL would take for a live server: it is this script.
rm -f "$PGDATA/postmaster.pid"

# The Secret decides the password, so a volume that outlived its release works with the next one.
quoted=$(printf %s "$PASSWORD" | sed "s/'/''/g")
printf "alter role warmpod password '%s'\n" "$quoted" | offline "$PGDATA"

exec postgres "$@"
