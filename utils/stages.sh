# shellcheck shell=bash
# The stages of every recipe. This file says which commands run, in which order and where.
#
# One `asrtk recipe` process, the planner, lives as long as run.sh. `next KIND` asks it for the next
# stale step of that kind, and sets the step's variables ($data, $out, $nj, $options and so on).
# Asking again tells it that the last step succeeded.
#
# shellcheck disable=SC2154 # the planner sets those variables

# configure "$@": check every flag, and that the stages before the first one are up to date.
# Reads $train_set, $train_dev and $recog_set, and $datadir and $watch if the recipe sets them.
configure() {
    local caller=$PWD pipes
    cd -- "$recipe" || exit 1
    # shellcheck source=/dev/null
    . ./cmd.sh || exit 1
    set +eu # which a site's cmd.sh may have set

    pipes=$(mktemp -d) && mkfifo "$pipes/questions" "$pipes/replies" || exit 1
    train_cmd=$train_cmd cuda_cmd=$cuda_cmd decode_cmd=$decode_cmd \
        asrtk recipe --caller="$caller" --datadir="$datadir" --watch="$watch" \
        --train-set="$train_set" --train-dev="$train_dev" --recog-set="$recog_set" -- "$@" \
        < "$pipes/questions" 3> "$pipes/replies" &
    planner=$!
    # Commands inherit these, so the planner keeps its locks until the last of them has ended.
    exec 8> "$pipes/questions" 9< "$pipes/replies"
    rm -r "$pipes"
    trap 'kill "$planner" 2> /dev/null; wait "$planner" 2> /dev/null' EXIT
    trap 'stop INT' INT
    trap 'stop TERM' TERM
    trap 'stop HUP' HUP

    next start
    if [ "$gpus_here" -gt 0 ]; then run asrtk doctor --quick --ngpu "$gpus_here"; fi
    # A perturbed set is built at whichever stage first needs it.
    if [ "$first_stage" -gt 1 ]; then perturb_sets && compute_features; fi
    if [ "$first_stage" -gt 2 ]; then make_manifests; fi
}

# stage N TITLE: true if that stage is to run.
stage() {
    [ "$1" -ge "$first_stage" ] && [ "$1" -le "$last_stage" ] && echo "stage $1: $2"
}

download_corpus() {
    while next download; do
        run asrtk data download local/corpus.py --datadir "$datadir" --downloads "$downloads"
    done
}

prepare_data() {
    while next prepare; do
        run asrtk data prepare local/corpus.py "$out" --datadir "$datadir" "${options[@]}"
    done
}

perturb_sets() {
    while next perturb; do
        run asrtk data perturb "$data" "$out"
    done
}

compute_features() {
    while next features; do
        submit train_cmd --skip-done "$job=1:$nj" "$out/log/features.$job.log" \
            asrtk features "$data" "$out" --part "$job/$nj" "${options[@]}"
        run asrtk features "$data" "$out" --merge "$nj"
    done
}

compute_cmvn() {
    while next cmvn; do
        run asrtk cmvn "$dump" "$out"
    done
}

make_dictionary() {
    while next units; do
        run asrtk units "$data" "$out" "${options[@]}"
    done
}

make_manifests() {
    while next manifest; do
        run asrtk manifest "$data" "$dump" "$out" --dict "$dict" --cmvn "$cmvn"
    done
}

train_language_model() {
    while next lm; do
        run asrtk lm-train "${options[@]}" --check-only
        submit cuda_cmd --follow "$log" asrtk lm-train "${options[@]}"
    done
}

train_model() {
    while next train; do
        run asrtk train "${options[@]}" --check-only
        check_language
        submit cuda_cmd --follow "$log" asrtk train "${options[@]}"
    done
}

decode_and_score() {
    local part results speakers
    while next tune; do
        check_language
        submit decode_cmd --follow "$log" \
            asrtk tune --model "$model" --recog-json "$manifest" --out "$out" "${options[@]}"
    done
    while next decode; do
        check_language
        submit decode_cmd --skip-done "$job=1:$nj" "$out/log/decode.$job.log" \
            asrtk recog --model "$model" --recog-json "$manifest" --part "$job/$nj" \
            --result-label "$out/data.$job.json" "${options[@]}"
        results=() speakers=()
        for ((part = 1; part <= nj; part++)); do results+=("$out/data.$part.json"); done
        if [ -f "$out/conf/utt2spk" ]; then speakers=(--utt2spk "$out/conf/utt2spk"); fi
        quiet=true run asrtk score "$out/conf/text" "${results[@]}" "${speakers[@]}" \
            ${note:+--note "$note"} --outdir "$out"
    done
}

# Once, before the first long job: do the language models and phrases suit the dictionary?
check_language() {
    while next language; do
        run asrtk check-lm "${language[@]}"
    done
}

pack_model() {
    while next pack; do
        submit decode_cmd '' "$log" asrtk pack "$model" "$out" "${options[@]}"
    done
}

show_results() {
    while next report; do
        quiet=true run asrtk report "$experiment" "${decodes[@]}" "${options[@]}"
    done
    next results || true
}

next() {
    local reply
    # In a subshell, so that a planner that has ended can't stop this shell with SIGPIPE.
    (echo "$1" >&8) 2> /dev/null
    if ! IFS= read -r -d '' reply <&9; then # It has said why.
        wait "$planner"
        exit
    fi
    eval "$reply"
    [ -n "$reply" ]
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
    kill "$planner" 2> /dev/null
    echo "run.sh: stopped. Run it again to continue." >&2
    trap - "$1" EXIT
    kill -s "$1" $$
    exit 1
}

# shellcheck disable=SC2034 # run.sh may set the first two again
datadir='' watch='' child='' quiet='' dry_run=''
unset CDPATH
recipe=$(cd -- "$(dirname -- "${BASH_SOURCE[1]}")" && pwd)
