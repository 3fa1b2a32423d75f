# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# The lab script behind `make demo`.
set -euo pipefail

show() {
	printf '\nnode0# %s\n' "$*"
	on 0 "$@" </dev/null
}

echo "Two emulated nodes on soft-RoCE, each half shaped to 50 Mbit/s. These are not Spark figures."
show twinrail status
show twinrail bench link
show twinrail bench allreduce
