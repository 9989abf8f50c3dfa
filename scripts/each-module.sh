#!/usr/bin/env bash
# Runs a command in each of the repository's Go modules.
set -euo pipefail
cd "$(dirname "$0")/.."
for module in go.mod */go.mod; do
	(cd "$(dirname "$module")" && "$@")
done
