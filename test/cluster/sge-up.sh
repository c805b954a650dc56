#!/usr/bin/env bash
# Start a throw-away Grid Engine cell with queues all.q and g.q (root; Debian 12, SGE 8.1.9).
# Usage: sge-up.sh STATE_DIR && . STATE_DIR/env.sh
# Needs: gridengine-master gridengine-exec gridengine-client iproute2, and `unshare -nu`.
# The daemons have no bind-address option, so they live in a private network namespace that
# has only lo. env.sh puts wrappers for qsub, qstat, ... on PATH which enter that namespace.
set -euo pipefail
mkdir -p "${1:?usage: sge-up.sh STATE_DIR}"
S=$(cd "$1" && pwd -P)
lib=/usr/lib/gridengine share=/usr/share/gridengine
die() { echo "sge-up: $*" >&2; exit 1; }
# A pid file counts only if that process is alive and was started for this state dir.
alive() { [ -s "$1" ] && grep -qzxF "SGE_TEST_STATE=$S" "/proc/$(cat "$1")/environ" 2>/dev/null; }
retry() { until "$@" > /dev/null 2>&1; do [ $SECONDS -lt 25 ] || die "timed out: $* (see $S)"; sleep 0.2; done; }
trap 'echo "sge-up: failed at line $LINENO; see $S/run/setup.log"' ERR
[ "$(id -u)" = 0 ] || die "must run as root"

mkdir -p "$S"/{run,bin,conf,tmp,default/common,spool/qmaster/job_scripts,spool/execd}
cd "$S"
{
    printf 'export SGE_ROOT=%q SGE_CELL=default SGE_QMASTER_PORT=16444 SGE_EXECD_PORT=16445\n' "$S"
    # shellcheck disable=SC2016
    printf 'export PATH=%q:"$PATH"\n' "$S/bin"
} > env.sh
# shellcheck disable=SC1091
. ./env.sh

if ! alive run/ns.pid; then
    if alive run/qmaster.pid || alive run/execd.pid; then die "half stopped; run sge-down.sh $S"; fi
    rm -f run/ns.pid
    SGE_TEST_STATE=$S setsid unshare --net --uts sh -ec \
        'ip link set lo up; hostname localhost; echo $$ > run/ns.pid; exec sleep infinity' \
        < /dev/null > run/ns.log 2>&1 &
    retry alive run/ns.pid
fi
cat > bin/sge-enter <<WRAP
#!/bin/sh
pid=\$(cat '$S/run/ns.pid' 2>/dev/null)
grep -qzxF 'SGE_TEST_STATE=$S' "/proc/\$pid/environ" 2>/dev/null || { echo 'test Grid Engine is down' >&2; exit 1; }
exec nsenter --target "\$pid" --net --uts "\$@"
WRAP
for c in qsub qstat qdel qacct qconf qhost qmod qalter qhold qrls qrsh; do
    printf '#!/bin/sh\nexec "%s/bin/sge-enter" /usr/bin/%s "$@"\n' "$S" $c > bin/$c
done
chmod +x bin/*

if [ ! -e conf/spool.done ]; then
    ln -sfn $share/util util
    for d in utilbin lib; do ln -sfn /var/lib/gridengine/$d $d; done
    echo localhost > default/common/act_qmaster
    sed -e "s|^admin_user.*|admin_user none|" -e "s|^spooling_method.*|spooling_method classic|" \
        -e "s|^spooling_lib.*|spooling_lib libspoolc|" \
        -e "s|^spooling_params.*|spooling_params $S/default/common;$S/spool/qmaster|" \
        -e "s|^qmaster_spool_dir.*|qmaster_spool_dir $S/spool/qmaster|" \
        $share/default-bootstrap > default/common/bootstrap
    sed -e "s|^execd_spool_dir.*|execd_spool_dir $S/spool/execd|" -e "s|^mailer.*|mailer /bin/true|" \
        -e "s|^\(min_[ug]id\).*|\1 0|" -e "s|^load_report_time.*|load_report_time 00:00:02|" \
        -e "s|^login_shells.*|login_shells none|" -e "s|^administrator_mail.*|administrator_mail none|" \
        -e "s|^execd_params.*|execd_params ENABLE_ADDGRP_KILL=true|" \
        -e "s|flush_time=00:00:15|& accounting_flush_time=00:00:00|" \
        $share/default-configuration > conf/global
    {
        sge-enter $lib/spoolinit classic libspoolc "$S/default/common;$S/spool/qmaster" init
        sge-enter $lib/spooldefaults configuration "$S/conf/global"
        sge-enter $lib/spooldefaults complexes $share/util/resources/centry
        sge-enter $lib/spooldefaults usersets $share/util/resources/usersets
        sge-enter $lib/spooldefaults managers root
    } >> run/setup.log 2>&1
    touch conf/spool.done
fi

daemon() {
    SGE_TEST_STATE=$S SGE_QMASTER_PIDFILE=$S/run/qmaster.pid SGE_EXECD_PIDFILE=$S/run/execd.pid \
        TMPDIR=$S/tmp sge-enter "/usr/sbin/$1" < /dev/null >> run/setup.log 2>&1
}
alive run/qmaster.pid || daemon sge_qmaster
retry qconf -sh

if [ ! -e conf/cell.done ]; then
    {
        qconf -as localhost
        qconf -sc > conf/complex
        cat >> conf/complex <<CONF
gpu      gpu      INT    <= YES JOB 0 0
ram_free ram_free MEMORY <= YES YES 0 0
CONF
        qconf -Mc conf/complex
        qconf -ssconf | sed -e 's/^schedule_interval.*/schedule_interval 0:0:1/' \
            -e 's/^\(flush_[a-z]*_sec\).*/\1 1/' -e 's/^schedd_job_info.*/schedd_job_info true/' > conf/sched
        qconf -Msconf conf/sched
        printf '%s\n' 'hostname localhost' 'load_scaling NONE' 'complex_values gpu=4,ram_free=16G' \
            'user_lists NONE' 'xuser_lists NONE' 'projects NONE' 'xprojects NONE' \
            'usage_scaling NONE' 'report_variables NONE' > conf/host
        qconf -Ae conf/host
        printf '%s\n' 'pe_name smp' 'slots 999' 'user_lists NONE' 'xuser_lists NONE' \
            'start_proc_args NONE' 'stop_proc_args NONE' "allocation_rule \$pe_slots" \
            'control_slaves FALSE' 'job_is_first_task TRUE' 'urgency_slots min' \
            'accounting_summary FALSE' 'qsort_args NONE' > conf/pe
        qconf -Ap conf/pe
        for q in all.q g.q; do
            qconf -sq | sed -e "s/^qname .*/qname $q/" -e 's/^hostlist .*/hostlist localhost/' \
                -e 's/^slots .*/slots 8/' -e 's/^load_thresholds .*/load_thresholds NONE/' \
                -e 's/^pe_list .*/pe_list smp/' -e "s|^tmpdir .*|tmpdir $S/tmp|" \
                -e 's/^notify .*/notify 00:00:03/' > conf/$q
            qconf -Aq conf/$q
        done
        qconf -mattr queue complex_values gpu=0 all.q
    } >> run/setup.log 2>&1
    touch conf/cell.done
fi

alive run/execd.pid || daemon sge_execd
# Ready when both queue instances have an empty "states" column.
ready() { [ "$(qstat -f | awk '/@localhost/ && NF == 5' | wc -l)" = 2 ]; }
retry ready
echo "Grid Engine is up: . $S/env.sh"
