# fish completion for holdfast. The program itself says what can come next.

function __holdfast_complete
    set -l words (commandline -opc)
    set -l unfinished (commandline -ct | string unescape)
    set -l candidates (command $words[1] __complete -- $words[2..] "$unfinished" 2>/dev/null)
    if test "$candidates" = :files\t
        # For a command that it does not know, fish completes file names.
        complete -C "__holdfast_files "(commandline -ct)
    else
        string join \n -- $candidates
    end
end
complete -c holdfast -f -a '(__holdfast_complete)'
