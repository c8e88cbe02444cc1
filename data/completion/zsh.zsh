#compdef tierline
_tierline() {
  local -a found=(${(f)"$($words[1] completion zsh --line "$words[1,CURRENT-1] $PREFIX" 2>/dev/null)"})
  if (($#found)); then compadd -a found; else _files; fi
}
if [[ $funcstack[1] == _tierline ]]; then _tierline "$@"; else compdef _tierline tierline; fi
