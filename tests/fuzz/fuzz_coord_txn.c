/* The grammar of `coord txn`, up to where a request would touch a file. */
#include "fs/cli/io/report.h"
#include "fs/cli/write/change.h"
#include "lib/quote.h"
#include "tests/fuzz/fuzz.h"

#include <fcntl.h>
#include <setjmp.h>
#include <stdlib.h>

static jmp_buf refused;

static int add_nothing(struct change *change, const struct args *args, struct bytes data)
{
    (void)change;
    quote_text(bytes_of_text(args->operands[0]));
    quote_json(data);
    return 0;
}

#define open(...) (errno = ENOENT, -1)
#define change_check add_nothing
#define change_create add_nothing
#define change_set add_nothing
#define change_rm add_nothing
#define change_mkdir add_nothing
#define change_symlink add_nothing
#define change_mv add_nothing
#define change_finish(change, error) (error)

#include "fs/cli/verbs/txn.c" // NOLINT(bugprone-suspicious-include)

/* The linker sends our calls of exit() here. */
_Noreturn void __wrap_exit(int status);
_Noreturn void __real_exit(int status);
static bool parsing;

void __wrap_exit(int status)
{
    if (!parsing)
        __real_exit(status);
    INVARIANT(status == EXIT_USAGE || status == 0); /* The latter after --help. */
    longjmp(refused, 1);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    INVARIANT(dup2(fuzz_file(bytes_of(data, size)), STDIN_FILENO) == STDIN_FILENO);
    parsing = true;
    if (setjmp(refused) == 0)
        verb_txn.run(NULL);
    parsing = false;
    return 0;
}
