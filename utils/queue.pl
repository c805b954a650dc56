#!/usr/bin/env bash
# Runs jobs on Grid Engine. Kaldi's name and interface, but no Perl: see --help.
. "$(dirname "$(readlink -f "$0")")/runner.sh" sge "$@"
