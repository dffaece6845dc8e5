# bash completion for coord. Verbs and options come from its --help, so recipes complete too.
# shellcheck shell=bash

_coord() {
    local coord=$1 word=$2 previous=$3 verbs verb='' choices='' longer i
    verbs=$("$coord" --help 2>/dev/null | sed -n '/^Verbs:/,/^$/s/^  \([a-z]*\( [a-z]\+\)\?\) .*/\1/p')

    for ((i = 1; i < COMP_CWORD; i++)); do
        if [[ ${COMP_WORDS[i]} == -- ]]; then
            ((i + 1 < COMP_CWORD)) || mapfile -t COMPREPLY < <(compgen -c -- "$word")
            return
        fi
        longer=${verb:+$verb }${COMP_WORDS[i]}
        [[ $'\n'$verbs$'\n' != *$'\n'"$longer"[$' \n']* ]] || verb=$longer
    done

    if [[ $word == -* ]]; then
        # shellcheck disable=SC2086 # A verb may be two words.
        choices=$("$coord" $verb --help 2>/dev/null | sed -n '/^Options:/,/^$/s/^ .\{4\} \(--[a-z-]*\).*/\1/p')
    elif [[ -z $verb ]]; then
        choices=$(cut -d ' ' -f 1 <<<"$verbs" | uniq)
    elif [[ $previous == "$verb" ]]; then
        choices=$(sed -n "s/^$verb //p" <<<"$verbs")
    fi
    mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

complete -o default -F _coord coord
