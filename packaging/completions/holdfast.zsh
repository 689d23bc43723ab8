#compdef holdfast
# zsh completion for holdfast. The program itself says what can come next.

local line
local -a candidates
for line in ${(f)"$(${(Q)~words[1]} __complete -- "${(@Q)words[2,CURRENT-1]}" "${(Q)PREFIX}" 2>/dev/null)"}; do
	if [[ $line == :files$'\t' ]]; then
		compset -P '-*='
		_files
		return
	fi
	candidates+=("${${line%%$'\t'*}//:/\\:}:${line#*$'\t'}")
done
_describe holdfast candidates
