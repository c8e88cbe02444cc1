complete --command tierline --arguments '(tierline completion fish --line (commandline --current-process --cut-at-cursor) 2>/dev/null)'
