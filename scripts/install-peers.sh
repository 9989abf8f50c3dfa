#!/bin/sh
# Installs the Debian programs that the benchmarks and the tests in interop/ use: those named, or all of them.
# The harness runs its own copy of each server. The system's services are not started, but Debian enables them at boot.
set -eu

known='haproxy nginx wrk redis-server h2load nghttp curl openssl chromium gcc ip perf strace'
[ $# -gt 0 ] || set -- $known

packages=
for program; do
	case $program in
	haproxy | wrk | curl | openssl | chromium | strace) packages="$packages $program" ;;
	nginx) packages="$packages nginx-light" ;;
	redis-server) packages="$packages redis-server redis-tools" ;;
	h2load | nghttp) packages="$packages nghttp2-client" ;;
	gcc) packages="$packages gcc libc6-dev" ;;
	ip) packages="$packages iproute2" ;;
	perf) packages="$packages linux-perf" ;;
	*)
		echo "install-peers: unknown program \"$program\"; choose from $known" >&2
		exit 2
		;;
	esac
done

if ! command -v apt-get >/dev/null; then
	echo "install-peers: this is not Debian; install these with your package manager: $*" >&2
	exit 1
fi

sudo=
[ "$(id -u)" -eq 0 ] || sudo=sudo

# Debian's packages ask policy-rc.d before they start a service, and 101 means no.
policy=/usr/sbin/policy-rc.d
if [ ! -e $policy ]; then
	trap '$sudo rm -f $policy' EXIT
	trap 'exit 130' HUP INT TERM
	printf '#!/bin/sh\nexit 101\n' | $sudo tee $policy >/dev/null
	$sudo chmod +x $policy
fi

$sudo apt-get update -qq
$sudo env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends $packages
