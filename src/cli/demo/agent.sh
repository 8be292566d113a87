# shellcheck shell=sh
# Stands in for an agent: runs each line that is typed at it, and prints the output and then the status.
while read -r line; do
    said=$(eval "$line" 2>&1 </dev/null)
    printf '%s\nstatus: %s\n' "$said" "$?"
done
