#!/usr/bin/env bash
# Runs jobs on Slurm. Kaldi's name and interface, but no Perl: see --help.
# shellcheck source=utils/runner.sh
. "$(dirname "$(readlink -f "$0")")/runner.sh" slurm "$@"
