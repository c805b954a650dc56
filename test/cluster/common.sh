# shellcheck shell=bash
# What the up and down scripts share. They set S, the cluster's state folder.
#
# A cluster lives in a network namespace of its own that has only loopback, since neither Grid
# Engine's daemons nor torch's rendezvous can be told to listen on loopback alone. S/env.sh puts
# wrappers on PATH that run the scheduler's commands in that namespace.

die() {
    echo "${0##*/}: $*" >&2
    exit 1
}

retry() {
    until "$@" > /dev/null 2>&1; do
        [ $SECONDS -lt 90 ] || die "timed out: $* (see $S)"
        sleep 0.2
    done
}

# A pid file counts only if that process is alive and was started for this state folder.
ours() { grep -qzxF "TEST_CLUSTER=$S" "/proc/$1/environ" 2> /dev/null; }
alive() { [ -s "$S/run/$1.pid" ] && ours "$(cat "$S/run/$1.pid")"; }
daemon() { TEST_CLUSTER=$S "$S/bin/enter" "$@" < /dev/null >> "$S/run/setup.log" 2>&1; }

stop() {
    local name pid
    for name; do
        if alive "$name"; then
            pid=$(cat "$S/run/$name.pid")
            kill "$pid"
            for _ in $(seq 200); do ours "$pid" || break; sleep 0.1; done
            if ours "$pid"; then kill -KILL "$pid"; fi
        fi
        rm -f "$S/run/$name.pid"
    done
}

# Starts the namespace, and wraps the commands that are named.
start_namespace() {
    [ "$(id -u)" = 0 ] || die "must run as root"
    mkdir -p "$S"/{run,bin,tmp}
    if ! alive namespace; then
        # Without a second address, the resolver takes IPv4 for unconfigured and finds no host.
        # shellcheck disable=SC2016
        TEST_CLUSTER=$S setsid unshare --net --uts sh -ec '
            ip link set lo up; ip addr add 127.0.0.2/8 dev lo; hostname localhost
            echo $$ > "$TEST_CLUSTER/run/namespace.pid"; exec sleep infinity' \
            < /dev/null > "$S/run/namespace.log" 2>&1 &
        retry alive namespace
    fi
    cat > "$S/bin/enter" <<WRAPPER
#!/bin/sh
pid=\$(cat '$S/run/namespace.pid' 2> /dev/null)
grep -qzxF 'TEST_CLUSTER=$S' "/proc/\$pid/environ" 2> /dev/null || { echo 'the test cluster is down' >&2; exit 1; }
exec nsenter --target "\$pid" --net --uts "\$@"
WRAPPER
    local name
    for name; do
        printf '#!/bin/sh\nexec "%s/bin/enter" /usr/bin/%s "$@"\n' "$S" "$name" > "$S/bin/$name"
    done
    chmod +x "$S"/bin/*
    # shellcheck disable=SC2016
    printf 'export PATH=%q:"$PATH"\n' "$S/bin" > "$S/env.sh"
}
