/* txn.c: `coord txn`, which reads a transaction from stdin, one request a line.
 * Nothing is sent until all of it has been understood. */
#include "fs/cli/io/report.h"
#include "fs/cli/io/stream.h"
#include "fs/cli/io/txn_line.h"
#include "fs/cli/verbs/verbs.h"
#include "fs/cli/write/change.h"
#include "lib/base.h"
#include "lib/lines.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum { INPUT_BYTES_MAX = 4 * COORD_TXN_BYTES_MAX }; /* \xHH takes four bytes for one. */

static const struct statement {
    change_adder *add;
    const char *name, *synopsis;
    uint64_t options;
    int operands_min, operands_max;
    bool takes_data; /* Its second operand is DATA. */
} statements[] = {
    {change_check, "check", "PATH exists|absent|version N|fence N", 0, 2, 3, false},
    {change_create, "create", "[-e] [-s] [--ttl TIME] PATH [DATA]",
     TAKES(EPHEMERAL) | TAKES(SEQUENTIAL) | TAKES(TTL), 1, 2, true},
    {change_set, "set", "[--if-version N | --create] PATH DATA", TAKES(IF_VERSION) | TAKES(CREATE),
     2, 2, true},
    {change_rm, "rm", "[-r] [--if-version N] PATH", TAKES(RECURSIVE) | TAKES(IF_VERSION), 1, 1,
     false},
    {change_mkdir, "mkdir", "PATH", 0, 1, 1, false},
    {change_symlink, "symlink", "TARGET PATH", 0, 2, 2, false},
    {change_mv, "mv", "FROM TO", 0, 2, 2, false},
};

static struct bytes read_file(const char *path)
{
    static struct buffer value;
    int fd = open(path, O_RDONLY | O_CLOEXEC);

    value.len = 0;
    int error = fd < 0 ? -errno : stream_read(fd, COORD_DATA_BYTES_MAX, &value);
    if (error == -EFBIG)
        exit(report_error(error, path));
    if (error != 0)
        report_usage("%s: %s", path, strerror(-error));
    close(fd);
    return buffer_bytes(&value);
}

static const struct statement *find_statement(const char *name)
{
    for (size_t i = 0; i < COUNT(statements); i++) {
        if (strcmp(statements[i].name, name) == 0)
            return &statements[i];
    }
    report_usage("unknown request '%s'; there are check, create, set, rm, mkdir, symlink and mv",
                 name);
}

static int add_line(struct change *change, struct txn_line *line, size_t *total_bytes)
{
    const struct statement *statement = find_statement(line->words[0]);
    struct verb verb = {
        .name = statement->name,
        .synopsis = statement->synopsis,
        .options = statement->options,
        .operands_min = statement->operands_min,
        .operands_max = statement->operands_max,
        .options_first = true,
    };
    struct args args = {0};
    struct bytes data = {0};

    if (batch_count(&change->batch) == COORD_TXN_OPS_MAX)
        report_usage("a transaction holds at most %d requests", COORD_TXN_OPS_MAX);
    args_parse(&args, &verb, line->count, line->words);
    if (args.operands[1] && line->ends_in_option)
        report_usage("options come first; quote a word that only looks like one");
    if (statement->takes_data && args.operands[1])
        data = line->names_file ? read_file(args.operands[1]) : bytes_of_text(args.operands[1]);
    else if (line->names_file)
        report_usage("< FILE stands only for the DATA of create and set");
    if ((*total_bytes += data.len) > COORD_TXN_BYTES_MAX)
        change_refuse_size();
    int error = statement->add(change, &args, data);
    return error == 0 && data.len > COORD_DATA_BYTES_MAX ? -EFBIG : error;
}

static int run_txn(const struct args *args)
{
    static struct buffer input;
    struct change change = {0};
    size_t total_bytes = 0;

    (void)args;
    input.len = 0;
    int error = stream_read(STDIN_FILENO, INPUT_BYTES_MAX, &input);
    if (error == -EFBIG)
        change_refuse_size();
    if (error != 0)
        return report_error(error, "standard input");
    struct lines lines = {.at = (char *)input.at, .end = (char *)input.at + input.len};
    for (char *text; error == 0 && (text = lines_next(&lines));) {
        report_options.line = lines.number;
        if (lines.has_nul)
            report_usage("a NUL byte; give binary data as < FILE, and text as UTF-8");
        struct txn_line line = txn_line_split(text);
        if (line.count > 0)
            error = add_line(&change, &line, &total_bytes);
    }
    if (error == 0)
        report_options.line = 0;
    return change_finish(&change, error);
}

const struct verb verb_txn = {
    .name = "txn",
    .run = run_txn,
    .synopsis = "< REQUESTS",
    .options = TAKES_COMMON,
    .summary = "Make all the changes that standard input lists, or none",
    .details = "There is one request a line, at most 1024 of them and 4 MiB, all on one mount:\n"
               "  check PATH exists|absent|version N|fence N\n"
               "  create [-e] [-s] [--ttl TIME] PATH [DATA]\n"
               "  set [--if-version N | --create] PATH DATA\n"
               "  rm [-r] [--if-version N] PATH\n"
               "  mkdir PATH\n"
               "  symlink TARGET PATH\n"
               "  mv FROM TO\n"
               "A whole word may be in '...', or in \"...\" with \\n, \\t, \\r, \\\\, \\\" and "
               "\\xHH. Quote\n"
               "a word that has a quote or starts with #. DATA may be < FILE. A # and a space\n"
               "start a comment. Each create prints its path.",
    .example =
        "printf '%s\\n' \"check /coord/lock fence $COORD_FENCE\" 'set /coord/n 8' | coord txn",
};
