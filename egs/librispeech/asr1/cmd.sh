# shellcheck shell=bash
# Where jobs run: run.pl (this machine), queue.pl (Grid Engine), slurm.pl or pbs.pl, with options
# such as --mem 4G. A site's cmd.sh from Kaldi or ESPnet can replace this file.
export train_cmd="run.pl"  # features
export cuda_cmd="run.pl"   # training
export decode_cmd="run.pl" # decoding
