# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Sourced: names the folder of the Python tools, and runs a command with them on its PATH.
venv=${XDG_CACHE_HOME:-$HOME/.cache}/twinrail/venv
with_venv() {
	PATH=$venv/bin:$PATH "$@"
}
