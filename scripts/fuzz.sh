#!/usr/bin/env bash
# Runs each fuzz target in turn for the given time, such as 3m. Further arguments go to go test.
set -euo pipefail
cd "$(dirname "$0")/.."

time=$1
shift
status=0
for target in $(git grep -E -o '^func Fuzz\w+' -- '*_test.go' | sed 's|/[^/]*:func |:|'); do
	echo "== $target"
	go test -run '^$' -fuzz "^${target#*:}\$" -fuzztime "$time" "$@" "./${target%:*}" || status=1
done
exit $status
