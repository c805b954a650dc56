#!/usr/bin/env bash
# Start a throw-away Grid Engine cell with queues all.q and g.q (4 GPUs) (root; Debian 12, SGE 8.1.9).
# Usage: sge-up.sh STATE_DIR && . STATE_DIR/env.sh
# Needs: gridengine-master gridengine-exec gridengine-client iproute2, and `unshare -nu`.
set -euo pipefail
mkdir -p "${1:?usage: sge-up.sh STATE_DIR}"
S=$(cd "$1" && pwd -P)
lib=/usr/lib/gridengine share=/usr/share/gridengine
# shellcheck source=test/cluster/common.sh
. "$(dirname "$0")/common.sh"
trap 'echo "sge-up: failed at line $LINENO; see $S/run/setup.log"' ERR

start_namespace qsub qstat qdel qacct qconf qhost qmod qalter qhold qrls
printf 'export SGE_ROOT=%q SGE_CELL=default SGE_QMASTER_PORT=16444 SGE_EXECD_PORT=16445\n' "$S" >> "$S/env.sh"
# shellcheck source=/dev/null
. "$S/env.sh"
cd "$S"
mkdir -p conf default/common spool/qmaster/job_scripts spool/execd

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
        enter $lib/spoolinit classic libspoolc "$S/default/common;$S/spool/qmaster" init
        enter $lib/spooldefaults configuration "$S/conf/global"
        enter $lib/spooldefaults complexes $share/util/resources/centry
        enter $lib/spooldefaults usersets $share/util/resources/usersets
        enter $lib/spooldefaults managers root
    } >> run/setup.log 2>&1
    touch conf/spool.done
fi

export SGE_QMASTER_PIDFILE=$S/run/qmaster.pid SGE_EXECD_PIDFILE=$S/run/execd.pid TMPDIR=$S/tmp
alive qmaster || daemon /usr/sbin/sge_qmaster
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

alive execd || daemon /usr/sbin/sge_execd
# Ready when both queue instances have an empty "states" column.
ready() { [ "$(qstat -f | awk '/@localhost/ && NF == 5' | wc -l)" = 2 ]; }
retry ready
echo "Grid Engine is up: . $S/env.sh"
