# Sourced by .ci/run. A step that fails does not stop the others, so that one run shows every failure.

logs=$(mktemp -d)
failed=()
declare -A running
TIMEFORMAT='== took %0Rs, with %0Us of user and %0Ss of system CPU time'

clean_up() {
    for job in "${running[@]}"; do
        kill -- "-$job" 2>/dev/null || true
    done
    rm -rf "$logs"
}
trap clean_up EXIT

announce() {
    printf '\n== [%4ds] %s\n' "$SECONDS" "$*"
}

step() {
    announce "$@"
    time "$@" || failed+=("$*")
}

# Starts a job called $1.
start() {
    # In a process group of its own, so that its children end with it.
    set -m
    (time "${@:2}") </dev/null >"$logs/$1" 2>&1 &
    set +m
    running[$1]=$!
}

# Starts a job that gets only the CPU time that the steps leave over. So it cannot disturb a test, but it may stand still
# for minutes. It must have no deadline, and a target folder of its own, since Cargo locks that.
start_idle() {
    start "$1" chrt --idle 0 "${@:2}"
}

# Waits for the job called $1, and shows its output.
finish() {
    announce "$1, from the background"
    wait "${running[$1]}" || failed+=("$1")
    unset "running[$1]"
    cat "$logs/$1"
}

conclude() {
    for name in "${!running[@]}"; do
        finish "$name"
    done
    if ((${#failed[@]})); then
        printf '\nThese failed, in %ds:\n' "$SECONDS"
        printf '  %s\n' "${failed[@]}"
        exit 1
    fi
    printf '\n%s passed in %ds.\n' "$1" "$SECONDS"
    exit
}
