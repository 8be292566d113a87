#!/bin/sh
# Checks the theorem that is given as JSON on stdin. Exits 0 if it is proved, 1 if not, and 2 if it cannot tell.
set -eu
export LC_ALL=C

if ! command -v z3 >/dev/null; then
    echo "z3 is not on the PATH ($PATH), so nothing was checked. Install it."
    exit 2
fi
input=$(tr -d '\r\n')

refuse() {
    printf '%s\n' "$@"
    exit 1
}

# field NAME: its text, without comments. A quote inside JSON text is escaped, so no text can pass for the key.
field() {
    printf '%s\n' "$input" | awk -v key="\"$1\" *: *\"" 'match($0, key) {
        for (i = RSTART + RLENGTH; (c = substr($0, i, 1)) != "\"" && c != ""; i++) {
            if (c == "\\") {
                c = substr($0, ++i, 1)
                c = c == "n" ? "\n" : c == "t" || c == "r" ? " " : "\\"
            }
            printf "%s", c
        }
        print ""
    }' | sed 's/;.*//'
}

# forms: puts each outermost ( ) of stdin on a line. Fails on text outside them, and on any character that could hide
# a bracket from this count or name a term.
forms() {
    tr '\n' ' ' | awk '/[^-A-Za-z0-9 ()+*\/<>=_.#?~@$%^&!]/ { exit 1 } {
        for (i = 1; i <= length($0); i++) {
            c = substr($0, i, 1)
            if (depth == 0 && c == " ") continue
            if (depth == 0 && c != "(") exit 1
            depth += (c == "(") - (c == ")")
            printf "%s%s", c, depth ? "" : "\n"
        }
        if (depth) exit 1
    }'
}

# refute WHAT COMMANDS: goes on only if the commands contradict each other.
refute() {
    answer=$(printf '%s\n(check-sat)\n' "$2" | z3 -in -smt2 -T:20 2>&1) || true
    case $answer in
    unsat) ;;
    sat) refuse "$1 does not hold. A counterexample:" "$(printf '%s\n(check-sat)(get-model)\n' "$2" | z3 -in -smt2 -T:20)" ;;
    *) refuse "$1 is not proved. Z3 said: $answer" ;;
    esac
}

statement=$(field statement | forms) || refuse "The statement has unmatched brackets, or one of the characters \" | : \\."
statement=$(printf '%s\n' "$statement" | grep -Ev '^\( *(check-sat|get-model|exit) *\)$') || refuse "The statement is empty."
if printf '%s\n' "$statement" | grep -Ev '^\( *(assert|set-logic|(declare|define)-(const|fun|sort|datatypes?))[ (]'; then
    refuse "A statement may only declare, define and assert."
fi

known=$statement
step=0
while read -r lemma; do
    [ -n "$lemma" ] || continue
    step=$((step + 1))
    # Wrapped, a line that closes the bracket early shows as a second form, or as none.
    if ! denial=$(printf '(not %s)' "$lemma" | forms) || [ "$denial" != "(not $lemma)" ]; then
        refuse "Lemma $step is not one plain term: $lemma"
    fi
    refute "Lemma $step, $lemma," "$known (assert $denial)"
    known="$known (assert $lemma)"
done <<END
$(field lemmas)
END
refute "The claim" "$known"
printf 'Proved, with %s lemma(s), that these cannot all hold:\n%s\n' "$step" "$statement"
