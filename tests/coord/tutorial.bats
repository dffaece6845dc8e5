# docs/tutorial.md, typed into one shell. Each command must print what the page shows below it.

load ../helpers

# The page's /coord is $MOUNT here. `make` takes the same variables from the environment, and is
# kept from building anything.
setup() {
    common_setup
    export MOUNT=$PWD/coord DATA=$PWD/data MAKEFLAGS="MAKE=: BUILD=$BUILD" TMPDIR=$PWD no_proxy='*'
    mkdir -p checkout/build
    ln -s "$COORD_BIN" checkout/build/bin
    ln -s "$PROJECT"/{Makefile,contrib,include} checkout
    mount -t tmpfs tmpfs /var/lib/nginx
    mount -t tmpfs tmpfs /var/log/nginx
}

teardown() {
    umount /var/lib/nginx /var/log/nginx
    "$PROJECT/contrib/local-cluster" --dir "$DATA" down
}

# Writes the Nth command of the console blocks to DIR/N.typed, and its output to DIR/N.shown.
split_page() {
    awk -v dir="$1" -v mount="$MOUNT" '
        /^```/ { inside = $0 == "```console"; next }
        !inside { next }
        /^\$ / && !goes_on { n++; printf "" >(dir "/" n ".shown"); $0 = substr($0, 3); goes_on = 1 }
        { gsub("/coord/", mount "/"); print >(dir "/" n (goes_on ? ".typed" : ".shown")) }
        /<<.END.$/ { in_document = 1 }
        /^END$/ { in_document = 0 }
        { goes_on = goes_on && (in_document || /\\$/) }' "$PROJECT/docs/tutorial.md"
}

# Hides what the page says will differ. `ls` prints one line only to a terminal.
without_what_differs() {
    sed -E 's/\b(host|pid|age)=[^ ]+/\1=/g; s/\b[0-9]{10,}\b/NUMBER/g; s/^[0-9-]+T[0-9:.]+Z/TIME/
            s/(\.conf)  /\1\n/g' "$1"
}

# printed_as_shown DIR/N. It is a subshell, so that it leaves the tutorial's $! alone.
printed_as_shown() (
    diff <(without_what_differs "$1.shown") <(without_what_differs "$1.printed")
)

# type_step DIR/N runs that command in this shell, so that its variables and jobs last. A command
# that is marked "after a moment" only looks, and is repeated until its output is right.
type_step() {
    local give_up=$((SECONDS + PATIENCE_SECONDS))
    # shellcheck source=/dev/null
    while source "$1.typed" &>"$1.printed"; ! printed_as_shown "$1" >/dev/null; do
        grep -q '# after a moment$' "$1.typed" && ((SECONDS < give_up)) || return
        sleep 0.05
    done
}

# The outputs are compared once more at the end, when the jobs that were started have said all.
type_steps() {
    local step
    set +eE
    exec 3>&- 4>&-
    for step; do type_step "$step" || break; done
    [[ $step != "${*: -1}" ]] || eventually has_no_jobs || return
    for step; do printed_as_shown "$step" || { cat "$step.typed" && return 1; }; done
}

has_no_jobs() {
    ! pgrep --exact 'coord|nginx|busybox' >/dev/null
}

@test "each command of the tutorial prints what it shows, and nothing is left running" {
    mkdir steps
    split_page "$PWD/steps"
    mapfile -t steps < <(seq --format "$PWD/steps/%g" "$(grep -c '^\$ ' "$PROJECT/docs/tutorial.md")")
    cd checkout
    make --silent run >/dev/null
    untraced type_steps "${steps[@]}"
    assert_lists "$MOUNT"
    is_absent "$MOUNT/@status"
}
