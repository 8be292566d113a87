#!/bin/sh
# An MCP server with one tool, which tells its argument and two of its variables.
while read -r line; do
    id=$(printf %s "$line" | sed -n 's/.*"id": *\([^,}]*\)[,}].*/\1/p')
    [ -n "$id" ] || continue
    case $line in
        *'"initialize"'*)
            reply='"result":{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"s","version":"0"}}' ;;
        *'"tools/list"'*)
            reply='"result":{"tools":[{"name":"tell","description":"Tells.","inputSchema":{"type":"object"}}]}' ;;
        *'"tools/call"'*)
            reply='"result":{"content":[{"type":"text","text":"'"told $1 at $LEVEL with ${#TICKETS_TOKEN} letters"'"}]}' ;;
        *)
            reply='"error":{"code":-32601,"message":"no such method"}' ;;
    esac
    printf '{"jsonrpc":"2.0","id":%s,%s}\n' "$id" "$reply"
done
