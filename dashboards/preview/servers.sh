# For bash scripts to source: demos and a Prometheus on loopback, which end with the script.

scratch=$(mktemp -d)
trap 'kill $(jobs -p) 2>/dev/null || true; wait; rm -rf "$scratch"' EXIT
targets=()

# Prints the address that follows the text $2 in the log $1 of the process $3, once it is there.
address_in() {
    for _ in $(seq 600); do
        grep -soP -m1 "$2\K127\.0\.0\.1:\d+" "$1" && return
        kill -0 "$3" 2>/dev/null || break
        sleep 0.1
    done
    echo "${1##*/} did not start:" >&2
    cat "$1" >&2
    return 1
}

# Starts the demo $1, with the arguments that follow.
start_demo() {
    local log="$scratch/demo-${#targets[@]}"
    "$@" --listen 127.0.0.1:0 >"$log" 2>&1 &
    targets+=("$(address_in "$log" 'listening on http://' $!)")
}

# Scrapes those demos every 2 s, and sets `prometheus` to its URL once each of them has been scraped.
start_prometheus() {
    cat >"$scratch/prometheus.yml" <<EOF
scrape_configs:
  - job_name: glasspool-demo
    scrape_interval: 2s
    static_configs:
      - targets: [$(printf '"%s", ' "${targets[@]}")]
EOF
    prometheus --config.file="$scratch/prometheus.yml" --storage.tsdb.path="$scratch/data" \
        --web.listen-address=127.0.0.1:0 >"$scratch/prometheus" 2>&1 &
    prometheus=http://$(address_in "$scratch/prometheus" '"Listening on" address=' $!)
    for _ in $(seq 120); do
        [[ $(promtool query instant "$prometheus" 'sum(up)' 2>&1) == *"=> ${#targets[@]} "* ]] && return
        sleep 0.5
    done
    echo "Prometheus is not scraping every demo" >&2
    return 1
}
