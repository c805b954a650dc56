# shellcheck shell=bash
# The stages of every recipe. This file says which commands run, in which order and where.
#
# run.sh sources it, and calls functions such as compute_features. Each hands over to the method of
# that name in asr_toolkit/recipe/planner.py, which finds the stale steps. For each one it takes
# a lock, runs a function below, as in `bash stages.sh features_step ARGUMENTS`, and keeps a record.
#
# shellcheck disable=SC2034,SC2154 # variables that run.sh and cmd.sh set or read

# configure "$@": check every flag, and that the stages before the first one are up to date.
# Reads $train_set, $train_dev and $recog_set, and $datadir and $watch if the recipe sets them.
configure() {
    local caller=$PWD
    cd -- "$recipe" && asrtk_recipe=$PWD || exit 1
    # shellcheck source=/dev/null
    . ./cmd.sh || exit 1
    set +eu # which a site's cmd.sh may have set

    ASRTK_RUN_DIR=$(mktemp -d) || exit 1 # what one call of the planner leaves for the next
    export ASRTK_RUN_DIR
    trap 'rm -rf "$ASRTK_RUN_DIR"' EXIT

    train_cmd=$train_cmd cuda_cmd=$cuda_cmd decode_cmd=$decode_cmd planner configure -- \
        "$caller" "$0" "$datadir" "$watch" "$train_set" "$train_dev" "$recog_set" "$@"
    # After --help nothing is left to do. Nor if only `if stage` lines follow in run.sh: the planner
    # has then gone through them in that one call, which saves twelve starts of Python.
    [ -f "$ASRTK_RUN_DIR/planner" ] || exit 0
    read_settings
}

# stage N TITLE: true if that stage is to run.
stage() {
    [ "$1" -ge "$first_stage" ] && [ "$1" -le "$last_stage" ] && echo "stage $1: $2"
}

download_corpus() { planner download_corpus; }
download_step() {
    local datadir=$1 downloads=$2
    run asrtk data download local/corpus.py --datadir "$datadir" --downloads "$downloads"
}

prepare_data() { planner prepare_data; }
prepare_step() {
    local datadir=$1 out=$2 options=("${@:3}")
    run asrtk data prepare local/corpus.py "$out" --datadir "$datadir" "${options[@]}"
}

perturb_sets() { planner perturb_sets; }
perturb_step() {
    local data=$1 out=$2
    run asrtk data perturb "$data" "$out"
}

compute_features() { planner compute_features; }
features_step() {
    local nj=$1 data=$2 out=$3 options=("${@:4}") job
    job=$(job_variable "$@")
    submit train_cmd --skip-done "$job=1:$nj" "$out/log/features.$job.log" \
        asrtk features "$data" "$out" --part "$job/$nj" "${options[@]}"
    run asrtk features "$data" "$out" --merge "$nj"
}

compute_cmvn() { planner compute_cmvn; }
cmvn_step() {
    local dump=$1 out=$2
    run asrtk cmvn "$dump" "$out"
}

make_dictionary() { planner make_dictionary; }
dictionary_step() {
    local data=$1 out=$2 options=("${@:3}")
    run asrtk units "$data" "$out" "${options[@]}"
}

make_manifests() { planner make_manifests; }
manifest_step() {
    local data=$1 dump=$2 out=$3 dict=$4 cmvn=$5
    run asrtk manifest "$data" "$dump" "$out" --dict "$dict" --cmvn "$cmvn"
}

train_language_model() { planner train_language_model; }
ngram_step() {
    local out=$1 arguments=("${@:2}")
    submit train_cmd --follow "$out/ngram.log" asrtk lm-ngram "${arguments[@]}"
}
lm_step() {
    local out=$1 options=("${@:2}")
    run asrtk lm-train "${options[@]}" --check-only
    submit cuda_cmd --follow "$out/train.log" asrtk lm-train "${options[@]}"
}

train_model() { planner train_model; }
train_step() {
    local out=$1 options=("${@:2}")
    run asrtk train "${options[@]}" --check-only
    submit cuda_cmd --follow "$out/train.log" asrtk train "${options[@]}"
}

decode_and_score() { planner decode_and_score; }
tune_step() {
    local model=$1 manifest=$2 out=$3 options=("${@:4}")
    submit decode_cmd --follow "${out%/*}/tune.log" \
        asrtk tune --model "$model" --recog-json "$manifest" --out "$out" "${options[@]}"
}
decode_step() {
    local nj=$1 model=$2 manifest=$3 out=$4 note=$5 options=("${@:6}")
    local job part results=() speakers=()
    job=$(job_variable "$@")
    submit decode_cmd --skip-done "$job=1:$nj" "$out/log/decode.$job.log" \
        asrtk recog --model "$model" --recog-json "$manifest" --part "$job/$nj" \
        --result-label "$out/data.$job.json" "${options[@]}"
    for ((part = 1; part <= nj; part++)); do results+=("$out/data.$part.json"); done
    if [ -f "$out/conf/utt2spk" ]; then speakers=(--utt2spk "$out/conf/utt2spk"); fi
    quiet=true run asrtk score "$out/conf/text" "${results[@]}" "${speakers[@]}" \
        ${note:+--note "$note"} --outdir "$out"
}

pack_model() { planner pack_model; }
pack_step() {
    local model=$1 out=$2 options=("${@:3}")
    submit decode_cmd '' "${out%/*}/pack.log" asrtk pack "$model" "$out" "${options[@]}"
}

show_results() { planner show_results; }
report_step() { quiet=true run asrtk report "$@"; }

# Before any stage, when GPUs are wanted on this machine.
check_gpus_step() { run asrtk doctor --quick --ngpu "$1"; }

# Once, before the first long job: do the language models and phrases suit the dictionary?
check_lm_step() { run asrtk check-lm "$@"; }

planner() {
    cd -- "$asrtk_recipe" || exit 1
    # Locks belong to this open file, which every command inherits. So they last until run.sh and
    # all that it started have ended. The first run that isn't a dry run creates the file.
    if [ -z "$holds_locks" ] && [ -w data/.lock ]; then
        exec 9<> data/.lock
        holds_locks=true
    fi
    supervise asrtk recipe "$@"
}

# cmd.sh's runners become arrays, as --scheduler, --queue and --ngpu have changed them.
read_settings() {
    {
        IFS=' ' read -r first_stage last_stage dry_run
        IFS=$'\037' read -r -d '' -a train_cmd
        IFS=$'\037' read -r -d '' -a cuda_cmd
        IFS=$'\037' read -r -d '' -a decode_cmd
    } < "$ASRTK_RUN_DIR/settings"
}

# A runner replaces its array's variable wherever it stands, even in a tag or a set's name.
job_variable() {
    local name=JOB
    while [[ $* == *$name* ]]; do name=${name}_; done
    echo "$name"
}

# run COMMAND...: on this machine. If it fails, run.sh ends.
run() {
    if [ -n "$dry_run" ]; then show "$@"; else supervise "$@"; fi
}

# submit RUNNER OPTION [JOB=1:N] LOG COMMAND...: through one of cmd.sh's runners.
# OPTION is for this toolkit's runners; a site's own isn't given it.
submit() {
    local words="$1[@]" option=$2 runner
    runner=("${!words}")
    shift 2
    case ${runner[0]} in
        run.pl | queue.pl | slurm.pl | pbs.pl)
            run "${runner[@]}" ${option:+"$option"} "$@"
            if [ -n "$dry_run" ] && [ "${runner[0]}" != run.pl ]; then
                supervise "${runner[@]}" --dry-run "$@"
            fi
            ;;
        *) run "${runner[@]}" "$@" ;;
    esac
}

show() {
    local word line=''
    for word; do
        case $word in
            '' | *[!A-Za-z0-9_./:=,+-]*) printf -v word %q "$word" ;;
        esac
        line="$line $word"
    done
    printf ' %s\n' "$line"
}

# In the background, since bash acts on a signal only while it waits.
supervise() {
    if [ -n "$quiet" ]; then "$@" > /dev/null & else "$@" & fi
    child=$!
    wait "$child" || exit 1
    child=''
}

stop() {
    trap '' INT TERM HUP
    if [ -n "$child" ]; then
        kill -TERM "$child" 2> /dev/null
        wait "$child" 2> /dev/null
    fi
    if [ -n "$recipe" ]; then echo "run.sh: stopped. Run it again to continue." >&2; fi
    trap - "$1"
    kill -s "$1" $$
    exit 1
}

trap 'stop INT' INT
trap 'stop TERM' TERM
trap 'stop HUP' HUP
recipe='' child='' quiet='' dry_run='' holds_locks=''
if [ "${#BASH_SOURCE[@]}" -gt 1 ]; then # sourced by run.sh
    datadir='' watch='' # which it may set again
    unset CDPATH
    recipe=$(cd -- "$(dirname -- "${BASH_SOURCE[1]}")" && pwd)
else # run by the planner, for one step
    read_settings
    "$@"
fi
