# shellcheck shell=bash
# Prints what bash offers at the end of the line $1, by calling the function that the script registers.

# shellcheck source=/dev/null
source ./_kernelscope
read -ra COMP_WORDS <<<"$1"
[[ $1 != *' ' ]] || COMP_WORDS+=('')
COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
[[ $(complete -p kernelscope) =~ -F\ ([^ ]+) ]] || exit 1
"${BASH_REMATCH[1]}" kernelscope "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
printf '%s\n' "${COMPREPLY[@]}"
