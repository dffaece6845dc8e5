# The links between the manual's pages.

load helpers

# anchors_of PAGE prints the anchor of each heading, as Markdown renderers make it.
anchors_of() {
    sed -nE '/^```/,/^```/d; /^#+ /{ s/^#+ //; s/[^[:alnum:] _-]//g; s/ /-/g; s/.*/\L&/p }' "$1"
}

print_broken_links() {
    local page link target
    for page; do
        while read -r link; do
            target=${link%%#*}
            target=${page%/*}/${target:-${page##*/}}
            [[ -e $target ]] && { [[ $link != *'#'* ]] || anchors_of "$target" | grep -qxF "${link#*#}"; } ||
                echo "${page##*/}: $link"
        done < <(grep -oP '\]\(\K(?!https?:)[^)]+' "$page")
    done
}

@test "every link leads to a file and a heading that exist" {
    printf '# One `a`\n[x](#one-a) [x](#two) [x](gone.md)\n' >sample.md
    assert_equal "$(print_broken_links ./sample.md | xargs)" 'sample.md: #two sample.md: gone.md'
    assert_equal "$(untraced print_broken_links "$PROJECT"/{README,CHANGELOG}.md "$PROJECT"/docs/*.md)" ''
}
