#!/usr/bin/env bats
# The soak's judge passes what is flat, and condemns what grows.

load ../helpers

# verdict EXPRESSION [STEP] judges 900 s of samples, whose kB are that expression of the time t.
verdict() {
    awk "BEGIN { for (t = 0; t < 900; t += ${2:-10}) print t, \"memory\", int($1) }" |
        awk -f "$PROJECT/tests/chaos/growth.awk" | sed 's/ - .*//'
}

@test "warming up, noise, a sawtooth and one small step are flat" {
    for kb in '(t < 250 ? 40 * t : 10000)' '10000 + 900 * rand()' '10000 + t % 70 * 100' \
        '10000 + (t > 500) * 1000'; do
        assert_equal "$kb: $(verdict "$kb")" "$kb: ok"
    done
}

@test "a leak is not, even under a large base or under noise, and nor is a late leap" {
    for kb in '5000 + 20 * t' '100000 + 2 * t' '50000 + 4 * t + 900 * rand()' '10000 + (t > 800) * 5000'; do
        assert_equal "$kb: $(verdict "$kb")" "$kb: not ok"
    done
}

@test "too few samples show nothing" {
    assert_equal "$(verdict 10000 100)" 'not ok'
}
