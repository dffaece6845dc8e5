# Reads samples, "SECONDS NAME KB" in order of time, and prints for each name whether it is flat.
#
# The run is cut into six periods, of which two are for warming up. Growth in proportion to the work
# raises the peaks. A slow leak under a large base does not, but it raises the floor in every period,
# which an allocator that takes one more block does only once.
BEGIN { PERIODS = 6; SAMPLES_MIN = 3; PEAK_RATIO_MAX = 1.15; STEP_KB_MIN = 32; RISE_KB_MAX = 512 }

{ seconds[NR] = $1; name_of[NR] = $2; kb[NR] = $3; names[$2] }

function larger(a, b) { return a > b ? a : b }

function judge(name,    period, floors, is_sampled, is_rising, middle_peak, last_peak, is_flat) {
    is_sampled = is_rising = 1
    for (period = 2; period < PERIODS; period++) {
        floors = floors " " floor[name, period]
        if (count[name, period] < SAMPLES_MIN) is_sampled = 0
        if (period > 2 && floor[name, period] < floor[name, period - 1] + STEP_KB_MIN) is_rising = 0
    }
    middle_peak = larger(peak[name, 2], peak[name, 3])
    last_peak = larger(peak[name, 4], peak[name, 5])
    is_flat = last_peak <= PEAK_RATIO_MAX * middle_peak &&
              !(is_rising && floor[name, 5] > floor[name, 2] + RISE_KB_MAX)
    printf "%s - %s is flat: floors of%s kB, peaks of %d and %d kB%s\n", is_sampled && is_flat ? "ok" : "not ok",
           name, floors, middle_peak, last_peak, is_sampled ? "" : ", from too few samples"
}

END {
    for (i = 1; i <= NR; i++) {
        key = name_of[i] SUBSEP int(PERIODS * seconds[i] / (seconds[NR] + 1))
        if (!count[key]++ || kb[i] < floor[key]) floor[key] = kb[i]
        peak[key] = larger(peak[key], kb[i])
    }
    for (name in names) judge(name)
    if (NR == 0) print "not ok - there are no samples"
}
