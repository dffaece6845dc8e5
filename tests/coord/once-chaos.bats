# coord once while servers and mounts are killed, paused and cut off. ONCE_SECONDS sets how long, and
# SEED repeats the faults. Callers on three hosts ask for a plain job and for one with --retry.
# shellcheck disable=SC2317 # `background` calls a function.

load coord

PERIOD_MS=2000

setup_file() {
    cluster_up --netns --mount-options session_timeout=2
}

# call_often MOUNT JOB OPTION... logs "BEGAN ENDED STATUS" for each call, and "PERIOD ATTEMPT" for each run.
call_often() {
    local began status
    until [[ -e over ]]; do
        began=${EPOCHREALTIME/./} status=0
        coord once --every ${PERIOD_MS}ms --timeout 5 "${@:3}" "$1/$2" -- \
            sh -c 'echo "$COORD_PERIOD $COORD_ATTEMPT" >>"$0.runs"; sleep 0.3' "$2" 2>>"$2.errors" || status=$?
        echo "$((began / 1000)) $((${EPOCHREALTIME/./} / 1000)) $status" >>"$2.calls"
        sleep 0.3
    done
}

strike() {
    local leader mount=m$((RANDOM % 3 + 1)) kind=$((RANDOM % 7)) lasts=$((RANDOM % 3)).$((RANDOM % 10))
    leader=$(cluster leader)
    now_ms >>onsets
    case $kind in
    0) cluster kill "$leader" ;;
    1) cluster kill s1 s2 s3 ;;
    2) cluster kill -STOP "$leader" ;;
    3) cluster cut "$leader" ;;
    4) cluster kill $mount ;;
    5) cluster kill -STOP $mount ;;
    6) cluster cut $mount ;;
    esac
    now_ms >>onsets
    sleep $lasts
    mend_cluster
}

# Prints the periods in whose first half a call began and ended well.
served_periods() {
    awk -v ms=$PERIOD_MS '$3 == 0 && $2 < $1 - $1 % ms + ms / 2 { printf "%d\n", $1 / ms }' "$1.calls" | sort -u
}

periods_run() {
    cut -d ' ' -f 1 "$1.runs" | date -u -f - +%s | awk -v ms=$PERIOD_MS '{ printf "%d\n", $1 * 1000 / ms }' | sort -u
}

has_served_since() {
    local last
    last=$(served_periods plain | tail -n 1)
    ((last >= $1))
}

@test "through faults a job never runs twice in a period, and misses none in which the cluster served" {
    trap - DEBUG
    RANDOM=${SEED:=$RANDOM}
    echo "SEED=$SEED"
    callers=()
    for mount in "$A" "$B" "$C"; do
        background call_often "$mount" plain
        callers+=($!)
        background call_often "$mount" retried --retry
        callers+=($!)
    done
    for ((end = SECONDS + ${ONCE_SECONDS:-5}; SECONDS < end; )); do
        sleep "$((RANDOM % 2)).$((RANDOM % 10))"
        strike
    done
    eventually has_served_since $(($(now_ms) / PERIOD_MS + 1))
    touch over
    wait_for "${callers[@]}"

    assert_equal "$(cut -d ' ' -f 1 plain.runs | sort | uniq -d)" ''
    assert_equal "$(sort retried.runs | uniq -d)" ''
    assert_equal "$(comm -23 <(served_periods retried) <(periods_run retried))" ''
    # A fault that begins between a caller's claim and its start is a runner's death, which only
    # --retry makes up for.
    comm -23 <(served_periods plain) <(periods_run plain) >missed
    assert_equal "$(awk -v ms=$PERIOD_MS '{ printf "%d\n", $1 / ms }' onsets | sort -u | comm -13 - missed)" ''
    assert_equal "$(awk '$3 !~ /^(0|3|137|143)$/' plain.calls retried.calls)" ''
    echo "# $(($(wc -l <onsets) / 2)) faults, $(wc -l <plain.runs) runs, $(served_periods plain | wc -l) periods" \
        "served, $(wc -l <missed) runners lost; with --retry $(wc -l <retried.runs) runs," \
        "$(grep -cv ' 1$' retried.runs) taken over" >&3
}
