#include "fs/cli/verbs/recipe.h"

#include "fs/cli/io/report.h"
#include "fs/cli/run/command.h"
#include "fs/cli/wait/deadline.h"
#include "lib/base.h"
#include "lib/text.h"

#include <dirent.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

#define SCRIPT_VARIABLE "COORD_RECIPE_PID"

enum { HEADER_BYTES_MAX = 4096 };

/* The recipe that recipe_find() returned last. */
static struct {
    struct verb verb;
    char path[PATH_MAX];
    char header[HEADER_BYTES_MAX];
} recipe;

static const char *own_path(void)
{
    static char path[PATH_MAX];

    return realpath("/proc/self/exe", path) ? path : "/usr/bin/coord";
}

static char *recipe_directory(void)
{
    const char *self = own_path();

    return text_format("%.*s/../share/coordfs/recipes", (int)(strrchr(self, '/') - self), self);
}

void recipe_end_with_script(void)
{
    const char *text = getenv(SCRIPT_VARIABLE);
    uint64_t script;

    if (!text || !text_to_number(text, 1, INT_MAX, &script) || (uint64_t)getppid() != script)
        return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if ((uint64_t)getppid() != script)
        raise(SIGKILL);
}

static int run_recipe(const struct args *args)
{
    char *argv0 = recipe.path;
    struct buffer argv = {0};

    buffer_put(&argv, &argv0, sizeof argv0);
    buffer_put(&argv, args->operands, ((size_t)args->operand_count + 1) * sizeof argv0);
    setenv("COORD", own_path(), 1);
    command_export("COORD_FAIL_STATUS", (uint64_t)report_options.unmet_status);
    command_export(SCRIPT_VARIABLE, (uint64_t)getpid());
    command_export("COORD_QUIET", report_options.quiet);
    if (deadline_ms != DEADLINE_NEVER)
        command_export(DEADLINE_VARIABLE, (uint64_t)deadline_ms);
    execv(recipe.path, (void *)argv.at);
    log_line("%s: %s", recipe.path, strerror(errno));
    buffer_free(&argv);
    return EXIT_CANNOT_RUN;
}

/* Returns the first paragraph of *text, and moves *text past it. */
static char *take_paragraph(char **text)
{
    char *paragraph = *text, *end = strstr(paragraph, "\n\n");

    *text = end ? end + 2 : strchr(paragraph, '\0');
    if (end)
        *end = '\0';
    return text_trim(paragraph);
}

/* A recipe's help is the comment under its #! line, in paragraphs: synopsis, summary, details and
 * example. */
static void read_help(void)
{
    char line[HEADER_BYTES_MAX], *text = recipe.header;
    FILE *script = fopen(recipe.path, "re");
    size_t len = 0;

    recipe.header[0] = '\0';
    while (script && len < sizeof recipe.header && fgets(line, sizeof line, script) &&
           line[0] == '#') {
        if (line[1] != '!')
            len += (size_t)snprintf(recipe.header + len, sizeof recipe.header - len, "%s",
                                    line + (line[1] == ' ' ? 2 : 1));
    }
    if (script)
        fclose(script);
    recipe.verb.synopsis = take_paragraph(&text);
    recipe.verb.summary = take_paragraph(&text);
    recipe.verb.details = take_paragraph(&text);
    recipe.verb.example = take_paragraph(&text);
}

static bool try_path(struct bytes directory, const char *prefix, const char *name)
{
    snprintf(recipe.path, sizeof recipe.path, "%.*s/%s%s", (int)directory.len, directory.at, prefix,
             name);
    return directory.len > 0 && access(recipe.path, X_OK) == 0;
}

const struct verb *recipe_find(const char *name)
{
    if (name[0] == '\0' || name[0] == '.' || strchr(name, '/'))
        return NULL;
    char *directory = recipe_directory();
    bool found = try_path(bytes_of_text(directory), "", name);

    free(directory);
    for (const char *rest = getenv("PATH"); !found && rest && *rest; rest += *rest == ':') {
        struct bytes next = bytes_of(rest, strcspn(rest, ":"));
        found = try_path(next, "coord-", name);
        rest += next.len;
    }
    if (!found)
        return NULL;
    recipe.verb = (struct verb){
        .name = name,
        .run = run_recipe,
        .options = TAKES_COMMON | TAKES(TIMEOUT),
        .operands_max = INT_MAX,
    };
    read_help();
    return &recipe.verb;
}

void recipe_each(void (*show)(const struct verb *recipe))
{
    char *directory = recipe_directory();
    struct dirent **names = NULL;
    int count = scandir(directory, &names, NULL, alphasort);

    for (int i = 0; i < count; i++) {
        if (recipe_find(names[i]->d_name))
            show(&recipe.verb);
        free(names[i]);
    }
    free(names);
    free(directory);
}
