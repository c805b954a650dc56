#!/usr/bin/env bash
# find_python.sh 3.X: print the path of that Python. If the machine has none, get one into tools/python.
version=${1:?usage: find_python.sh 3.X}
own=$(CDPATH='' cd -- "$(dirname -- "$0")" && pwd)/python
# In the checkout, pyenv's shims would follow .python-version, and fail where that isn't installed.
cd / || exit 1

# Ends the script with the first of these that is that version, and can make an environment.
choose() {
    local python
    for python; do
        "$python" -c "import ensurepip, sys
assert '%d.%d' % sys.version_info[:2] == '$version'
print(sys._base_executable)" 2> /dev/null && exit
    done
}

choose "python$version" python3 python "$own"/*"$version"*/bin/python3 \
    "$(pyenv prefix "$version" 2> /dev/null)/bin/python3" \
    "$(uv python find "$version" 2> /dev/null)"

echo "There is no Python $version here, so one is being fetched into $own." >&2
PATH=$PATH:$own/uv/bin
command -v uv > /dev/null || python3 -m pip install --quiet --target "$own/uv" uv >&2 ||
    { python3 -m venv "$own/uv" && "$own/uv/bin/pip" install --quiet uv; } >&2
uv python install --no-bin --install-dir "$own" "$version" >&2 ||
    for conda in micromamba mamba conda; do # for a site that mirrors only those
        command -v "$conda" > /dev/null &&
            "$conda" create -q -y -p "$own/conda-$version" -c conda-forge "python=$version" >&2 &&
            break
    done
choose "$own"/*"$version"*/bin/python3
echo "Python $version could not be fetched. Install it, and run: make PYTHON=/path/to/python$version" >&2
exit 1
