# shellcheck shell=bash
# Puts asrtk and the job runners on PATH. A recipe's path.sh sources this.

ASRTK_UTILS=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")" && pwd)
# The checkout's source under $ASRTK_PYTHON, else the environment that made the recipe, else the
# checkout's, else whichever is on PATH.
for asrtk_programs in "${ASRTK_PYTHON:+${ASRTK_UTILS%/*}/tools/bin}" "${asrtk_programs:-}" \
    "${ASRTK_UTILS%/*}/tools/venv/bin"; do
    if [ -x "$asrtk_programs/asrtk" ]; then
        PATH=$asrtk_programs:$PATH
        break
    fi
done
if ! command -v asrtk > /dev/null; then
    echo "asrtk is not installed. Run \`make install\` in ${ASRTK_UTILS%/*}." >&2
    return 1
fi
export PATH=$ASRTK_UTILS:$PATH
# The recipe's own encoders, heads and losses.
asrtk_parts=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[1]:-.}")" && pwd)/local/parts.py
if [ -f "$asrtk_parts" ]; then export ASRTK_IMPORT=$asrtk_parts; fi
export PYTHONUTF8=1 # paths and transcripts are UTF-8, whatever the locale
