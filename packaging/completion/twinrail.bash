# SPDX-License-Identifier: MIT
# shellcheck shell=bash

_twinrail() {
	local partial=$2 words i
	for ((i = 2; i < COMP_CWORD; i++)); do
		if [[ ${COMP_WORDS[1]} =~ ^(run|copy)$ && ${COMP_WORDS[i]} == -- ]]; then
			_command_offset $((i + 1))
			return
		fi
	done
	words=$(/usr/share/twinrail/words "$1" "${COMP_WORDS[@]:1:COMP_CWORD-1}" "$partial")
	if [[ -z $words && ${COMP_WORDS[1]} =~ ^(setup|enable|disable)$ ]]; then
		_known_hosts_real -a -- "$partial"
	else
		mapfile -t COMPREPLY < <(compgen -W "$words" -- "$partial")
	fi
}

complete -o default -F _twinrail twinrail
