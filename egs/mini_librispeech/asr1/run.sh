#!/usr/bin/env bash
# Mini LibriSpeech: 5 hours of read English, spelled in characters. See ./run.sh --help.
# shellcheck disable=SC1091,SC2034
. "$(dirname -- "$0")/path.sh" && . "$ASRTK_UTILS/stages.sh" || exit 1

train_set=train_clean_5
train_dev=dev_clean_2
recog_set="dev_clean_2"
watch=LibriSpeech # stage 0 runs again when this changes, under --datadir

configure "$@"

if stage -1 "download"; then download_corpus; fi
if stage 0 "data preparation"; then prepare_data; fi
if stage 1 "features"; then perturb_sets; compute_features; compute_cmvn; fi
if stage 2 "dictionary and manifests"; then make_dictionary; make_manifests; fi
if stage 3 "language model"; then train_language_model; fi
if stage 4 "training"; then train_model; fi
if stage 5 "decoding and scoring"; then decode_and_score; pack_model; show_results; fi
