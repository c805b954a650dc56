# shellcheck shell=bash
# The body of run.pl, queue.pl, slurm.pl and pbs.pl. Sourced with the scheduler's name as $1.
utils=${BASH_SOURCE[0]%/*}
if [ -d "$utils/../asr_toolkit" ]; then # a checkout
    package=$utils/../asr_toolkit python=${ASRTK_PYTHON:-${utils%/*}/tools/venv/bin/python}
else # PREFIX/lib/python3.X/site-packages/asr_toolkit/utils
    package=$utils/.. python=${utils%/lib*/python3*}/bin/python3
fi
command -v "$python" > /dev/null || python=python3
exec "$python" -I -S -X utf8 "$package/jobs/__main__.py" "$@"
