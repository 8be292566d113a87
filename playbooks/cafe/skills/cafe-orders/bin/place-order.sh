#!/bin/sh
# place-order --element ID [--dream], with the order as JSON on stdin.
set -eu

fail() {
    echo "place-order: $*"
    exit 2
}

id=''
dream=false
while [ $# -gt 0 ]; do
    case $1 in
    --dream) dream=true ;;
    --element) [ $# -gt 1 ] && shift && id=$1 ;;
    *) fail "unknown argument $1" ;;
    esac
    shift
done
case $id in
'' | .* | *[!a-z0-9.-]*) fail "--element needs the id of an order" ;;
esac

# JSON has line ends only between its parts, so this loses nothing.
order=$(tr -d '\r\n')
case $order in
'{'*'"supplier"'*'}') ;;
*) fail "stdin is not an order with a supplier" ;;
esac

if $dream; then
    echo "Would place $id."
    exit 0
fi
mkdir -p orders || fail "cannot make the folder orders"
printf '%s\n' "$order" >>"orders/$id.jsonl" || fail "cannot write orders/$id.jsonl"
echo "Placed $id: see orders/$id.jsonl."
