#!/usr/bin/env bash
# The demo: a small synthetic corpus that ships with the toolkit. See ./run.sh --help.
# shellcheck disable=SC1091,SC2034,SC2154
. "$(dirname -- "$0")/path.sh" && . "$ASRTK_UTILS/stages.sh" || exit 1

train_set=train
train_dev=dev
recog_set="dev test"
watch=$recipe/corpus # stage 0 runs again when the corpus changes

configure "$@"

if stage -1 "download"; then download_corpus; fi
if stage 0 "data preparation"; then prepare_data; fi
if stage 1 "features"; then perturb_sets; compute_features; compute_cmvn; fi
if stage 2 "dictionary and manifests"; then make_dictionary; make_manifests; fi
if stage 3 "language model"; then train_language_model; fi
if stage 4 "training"; then train_model; fi
if stage 5 "decoding and scoring"; then decode_and_score; pack_model; show_results; fi
