#!/usr/bin/env bash
# Runs jobs on PBS. Kaldi's name and interface, but no Perl: see --help.
. "$(dirname "$(readlink -f "$0")")/runner.sh" pbs "$@"
