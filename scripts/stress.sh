#!/usr/bin/env bash
# Runs the engine's tests under conditions that an ordinary run does not have: those named, or all.
set -euo pipefail
cd "$(dirname "$0")/../engine"

known='no-sqarray no-registered-fd no-iowait tiny-ring unprivileged one-processor checkptr'
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
chmod a+rx "$work"
tests=$work/engine.test
go test -c -tags whorldebug -o "$tests"

unprivileged() (
	ulimit -n 1024 -l 2048
	cd "$work"
	if [ "$(id -u)" -eq 0 ]; then
		exec setpriv --reuid=65534 --regid=65534 --clear-groups "$@"
	fi
	exec "$@"
)

status=0
for condition in ${*:-$known}; do
	echo "== $condition"
	case $condition in
	no-sqarray) WHORL_TEST_RING='0 0 1' "$tests" ;;
	no-registered-fd) WHORL_TEST_RING='0 0 2' "$tests" ;;
	no-iowait) WHORL_TEST_RING='0 0 4' "$tests" -test.skip IOWait ;; # that test is of the feature itself
	tiny-ring) WHORL_TEST_RING='8 2 0' "$tests" ;;
	unprivileged) unprivileged "$tests" ;;
	one-processor) GOMAXPROCS=1 "$tests" ;;
	checkptr) go test -c -tags whorldebug -gcflags=all=-d=checkptr -o "$work/checked.test" && GOGC=1 "$work/checked.test" ;;
	*)
		echo "stress: unknown condition \"$condition\"; choose from $known" >&2
		exit 2
		;;
	esac || status=1
done
exit $status
