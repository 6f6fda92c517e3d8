# Prints what zsh offers at the end of the line $1. It completes only at a terminal, so one is made, and a key
# there puts every match on the line.

cat >.zshrc <<'END'
fpath=($PWD $fpath)
autoload -U compinit && compinit -u
zle -C all-matches complete-word _generic
zstyle ':completion:all-matches:*' completer _all_matches _complete
zstyle ':completion:all-matches:*' insert true
save() { print -r -- $BUFFER >line && BUFFER=exit && zle accept-line }
zle -N save
bindkey '^A' all-matches '^B' save
END
zmodload zsh/zpty
rm -f line
zpty shell "ZDOTDIR=$PWD TERM=dumb zsh -d -i"
zpty -w -n shell $1$'\C-a\C-b'
zpty -r shell >/dev/null
print -r -- ${"$(<line)"#${1% *} }
