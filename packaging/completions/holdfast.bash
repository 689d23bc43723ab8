# bash completion for holdfast. The program itself says what can come next.

_holdfast() {
	local cur prev words cword word
	_init_completion -n =: || return
	COMPREPLY=()
	# A name that was completed before has backslashes in it.
	local -a typed=("${words[@]:1:cword}")
	while IFS=$'\t' read -r word _; do
		if [[ $word == :files ]]; then
			[[ $cur == -*=* ]] && cur=${cur#*=}
			_filedir
			return
		fi
		printf -v word %q "$word"
		COMPREPLY+=("$word")
	done < <("${words[0]/#\~\//$HOME/}" __complete -- "${typed[@]//\\/}" 2>/dev/null)
	__ltrim_colon_completions "$cur"
}
complete -F _holdfast holdfast
