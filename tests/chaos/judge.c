/* judge <HISTORY: exits 0 if the history is linearizable and has an operation that succeeded. */
#include "tests/chaos/history.h"

#include <err.h>

int main(void)
{
    struct judgement j = history_judge(stdin);

    switch (j.verdict) {
    case UNREADABLE:
        errx(2, "a line is not ID START END OUTCOME VERB A B");
    case TOO_HARD:
        fputs("gave up among too many orders, of which none got past ", stderr);
        history_print(stderr, &j.stuck);
        return 2;
    case NOT_LINEARIZABLE:
        fputs("not linearizable: no order gets past ", stderr);
        history_print(stderr, &j.stuck);
        return 1;
    default:
        if (j.counts[OUTCOME_OK] == 0)
            errx(1, "nothing succeeded");
        printf("%u %u %u\n", j.counts[OUTCOME_OK], j.counts[OUTCOME_FAILED],
               j.counts[OUTCOME_UNKNOWN]);
        return 0;
    }
}
