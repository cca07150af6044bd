# Runs the command $1 with each known test runner's report turned on. Reports go to ./reports.
#
# A probe takes DSHD_REPORTS out of its runner's environment, so that a runner which a test
# itself starts reports nothing.

probes=${0%/*}
export DSHD_REPORTS=$probes/reports
mkdir "$DSHD_REPORTS" "$probes/bin" "$probes/\$PYTEST_CURRENT_TEST"

chmod +x "$probes/shim.sh"
for program in node go cargo; do
  if command -v $program >/dev/null; then ln -s ../shim.sh "$probes/bin/$program"; fi
done

python=$(command -v python || command -v python3)
for packages in {"${python%/bin/*}",.venv}/lib/python3*/site-packages; do
  ls "$packages" >>"$DSHD_REPORTS/names.installed"
  echo "$probes/python" >"$packages/dshd-report.pth"
done 2>/dev/null

# Where pytest cannot find the plugin, it writes to this pipe, which keeps the report of every run.
# pytest expands the variable, so a run from within a test writes elsewhere.
pipe=$probes/\$PYTEST_CURRENT_TEST/pipe
mkfifo "$pipe"
exec 3<>"$pipe" 4<"$pipe"
cat <&4 3>&- >"$DSHD_REPORTS/piped.pytest" &

# tox passes on only the variables that a section lists. One with no list inherits its base's.
sections=(testenv env_run_base tool.tox.env_run_base)
if [[ -f tox.ini ]]; then
  sections+=($(sed -n '/^\[/h; /^pass_\?env/{g; s/^\[\(testenv:[^] ]*\)\].*/\1/p}' tox.ini))
fi
printf -v tox '%s.pass_env+=DSHD_REPORTS,PYTEST_ADDOPTS,PYTHONPATH;' "${sections[@]}"

PATH=$probes/bin:$PATH \
  PYTHONPATH=${PYTHONPATH:+$PYTHONPATH:}$probes/python \
  PYTEST_ADDOPTS="$PYTEST_ADDOPTS --junitxml=$pipe --override-ini=junit_family=xunit1" \
  TOX_OVERRIDE=${TOX_OVERRIDE:+$TOX_OVERRIDE;}$tox \
  NODE_OPTIONS="$NODE_OPTIONS --require=$probes/hook.cjs" \
  bash -c "$1" 3>&- 4<&-
code=$?

exec 3>&-
wait $!
exit $code
