#!/usr/bin/env bash
# Stands in for node, go and cargo on PATH, to turn on their reports.

name=${0##*/} bin=${0%/*} reports=$DSHD_REPORTS
real=$(PATH=${PATH//"$bin:"/} command -v "$name")
[[ $reports && $real != "$0" ]] || PATH=${PATH//"$bin:"/} exec "$name" "$@"

if [[ $name == node ]]; then
  # Scripts often set NODE_OPTIONS anew.
  hook=--require=${bin%/*}/hook.cjs
  [[ $NODE_OPTIONS == *"$hook"* ]] || export NODE_OPTIONS="$NODE_OPTIONS $hook"
  exec "$real" "$@"
fi

before=()
while [[ $1 == [-+]* ]]; do
  count=1
  [[ $1 == -[CZ] || $1 == --config || $1 == --color ]] && (($# > 1)) && count=2
  before+=("${@:1:count}")
  shift $count
done
[[ $1 == test || $name$1 == cargot ]] || exec "$real" "${before[@]}" "$@"
shift
unset DSHD_REPORTS
report=$reports/$(date +%s%N)-$$.$name

if [[ $name == cargo ]]; then
  # Quiet output names no tests, and output that is not captured gets between the results.
  words=()
  for word in "${before[@]}" test --no-fail-fast "$@"; do
    [[ $word == --no-fail-fast && ${words[*]} == *--no-fail-fast* ]] && continue
    [[ $word =~ ^(-q|--quiet|--no-?capture)$ ]] || words+=("$word")
  done
  CARGO_TERM_QUIET=false "$real" "${words[@]}" 2>&1 | tee "$report"
elif [[ " $* $GOFLAGS" == *" -json"* ]]; then
  "$real" "${before[@]}" test "$@" | tee "$report"
else
  "$real" "${before[@]}" test -json "$@" | tee "$report" | /usr/bin/python3 -I -X utf8 -uc '
import json, sys
for line in sys.stdin:
    print(json.loads(line).get("Output", "") if line.startswith("{") else line, end="")'
fi
exit "${PIPESTATUS[0]}"
