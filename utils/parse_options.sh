# shellcheck shell=bash
# Source this after setting a script's defaults: `--name value` or `--name=value` then sets the
# variable `name`, and the arguments after the options are left in "$@". Hyphens equal underscores.
# A variable that is true or false stays one of the two. `--config FILE` sources FILE first, so
# that other options override it, and `--help` prints $help_message.

_options_fail() {
    echo "$0: $*" >&2
    exit 1
}

_options_names=() _options_values=()
while [ $# -gt 0 ]; do
    case $1 in
        -h | --help)
            printf '%b\n' "${help_message:-$0 has no help message.}" >&2
            exit 0
            ;;
        --) shift && break ;;
        --*=*) _options_name=${1%%=*} _options_value=${1#*=} ;;
        --*)
            [ $# -ge 2 ] || _options_fail "$1 needs a value."
            _options_name=$1 _options_value=$2
            shift
            ;;
        *) break ;;
    esac
    shift
    if [ "$_options_name" = --config ]; then
        [ -f "$_options_value" ] || _options_fail "--config $_options_value: no such file."
        [[ $_options_value == */* ]] || _options_value=./$_options_value # or `.` searches PATH
        # shellcheck source=/dev/null
        . "$_options_value"
        [ -n "${config+set}" ] || continue
    fi
    _options_names+=("${_options_name#--}") _options_values+=("$_options_value")
done

for _options_at in ${_options_names[@]+"${!_options_names[@]}"}; do
    _options_flag=--${_options_names[_options_at]}
    _options_name=${_options_names[_options_at]//-/_} _options_value=${_options_values[_options_at]}
    if ! [[ $_options_name =~ ^[A-Za-z_][A-Za-z0-9_]*$ && -n ${!_options_name+set} ]]; then
        _options_fail "unknown option $_options_flag."
    fi
    if [[ ${!_options_name} =~ ^(true|false)$ && ! $_options_value =~ ^(true|false)$ ]]; then
        _options_fail "$_options_flag must be true or false, not '$_options_value'."
    fi
    printf -v "$_options_name" %s "$_options_value"
done
unset -f _options_fail
unset "${!_options_@}"
