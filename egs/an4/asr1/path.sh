# shellcheck shell=bash disable=SC2034,SC1091
# Puts asrtk and the job runners on PATH. Queued jobs read this too: add `module load` lines here.
asrtk_utils=$(dirname -- "${BASH_SOURCE[0]}")/../../../utils
asrtk_programs=''
[ -f "$asrtk_utils/stages.sh" ] || asrtk_utils=$(asrtk recipe --utils 2> /dev/null) || {
    echo "asrtk is not on PATH. Run \`make install\` in the toolkit, and add its tools/venv/bin." >&2
    return 1
}
. "$asrtk_utils/environment.sh"
