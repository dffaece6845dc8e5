#include "tests/chaos/path_model.h"

/* The first files' ids are ones that no operation has. */
const struct path_model path_model_at_first = {
    .place_of = {0, 1},
    .files = {{{.id = UINT64_MAX}, {.id = UINT64_MAX - 1}},
              {{.id = UINT64_MAX - 2}, {.id = UINT64_MAX - 3}}},
};

static bool is_path(uint64_t path)
{
    return path / PATHS_PER_PLACE <= PLACE_BY_LINK && path % PATHS_PER_PLACE < NAMES;
}

bool path_model_understands(const struct operation *o)
{
    if (o->verb < VERB_FILE_READ || o->verb == VERB_FILE_UNLOCK)
        return true;
    if (o->verb == VERB_LINK_SWAP || o->verb == VERB_DIR_RENAME)
        return o->a < PLACES && o->b < PLACES;
    return is_path(o->a) && (o->verb != VERB_FILE_RENAME || is_path(o->b));
}

static enum step last_if(bool possible)
{
    return possible ? STEP_LAST : STEP_IMPOSSIBLE;
}

/* Returns DIRECTORIES if the place is vacant. */
static uint32_t directory_at(const struct path_model *model, uint64_t place)
{
    uint32_t directory = 0;

    while (directory < DIRECTORIES && model->place_of[directory] != place)
        directory++;
    return directory;
}

static struct model_file *file_at(struct path_model *model, uint32_t directory, uint64_t path)
{
    return &model->files[directory][path % PATHS_PER_PLACE];
}

static struct model_file *nth_file(struct path_model *model, unsigned n)
{
    return &model->files[n / NAMES][n % NAMES];
}

/* Returns NULL if the file has gone. */
static struct model_file *file_with_id(struct path_model *model, uint64_t id)
{
    for (unsigned n = 0; n < DIRECTORIES * NAMES; n++)
        if (nth_file(model, n)->id == id)
            return nth_file(model, n);
    return NULL;
}

static enum step rename_directory(struct path_model *model, uint64_t from, uint64_t to)
{
    uint32_t directory = directory_at(model, from);

    if (directory == DIRECTORIES || directory_at(model, to) != DIRECTORIES)
        return STEP_IMPOSSIBLE;
    model->place_of[directory] = to;
    return STEP_LAST;
}

/* A lock that went with its file needs no release, so the search need not try an unknown one. */
static enum step unlock(struct path_model *model, const struct operation *o)
{
    for (unsigned n = 0; n < DIRECTORIES * NAMES; n++) {
        if (nth_file(model, n)->holder == o->a) {
            nth_file(model, n)->holder = 0;
            return STEP_LAST;
        }
    }
    return last_if(o->outcome == OUTCOME_OK);
}

static enum step find_directory(const struct path_model *model, const struct operation *o,
                                struct walk *walk)
{
    uint64_t place = (walk->directories_found == 0 ? o->a : o->b) / PATHS_PER_PLACE;
    uint32_t directory;

    if (place == PLACE_BY_LINK && !walk->has_read_link) {
        walk->has_read_link = true;
        walk->link_place = (uint32_t)model->link;
        return STEP_TAKEN;
    }
    directory = directory_at(model, place == PLACE_BY_LINK ? walk->link_place : place);
    if (directory == DIRECTORIES)
        return last_if(o->verb == VERB_FILE_READ && o->b == 0);
    walk->directories[walk->directories_found++] = directory;
    walk->has_read_link = walk->link_place = 0;
    return STEP_TAKEN;
}

/* A removal or a rename. The name that it leaves stands for a new file from then on. */
static enum step vacate_name(struct path_model *model, const struct operation *o,
                             const struct walk *walk)
{
    struct model_file *from = file_at(model, walk->directories[0], o->a), moved = *from;

    *from = (struct model_file){.id = o->id};
    if (o->verb == VERB_FILE_RENAME)
        *file_at(model, walk->directories[1], o->b) = moved;
    return STEP_LAST;
}

static enum step use_file(struct path_model *model, const struct operation *o, struct walk *walk)
{
    struct model_file *file = file_with_id(model, walk->file);

    if (o->verb == VERB_FILE_WRITE || o->verb == VERB_FILE_APPEND) {
        if (file)
            file->value = history_chain(o->verb == VERB_FILE_APPEND ? file->value : 0, o->b);
        return STEP_LAST;
    }
    if (!file && o->verb == VERB_FILE_LOCK)
        return STEP_LAST;
    if (!walk->has_read_file) {
        if (!file || file->value != o->b)
            return STEP_IMPOSSIBLE;
        walk->has_read_file = true;
        return o->verb == VERB_FILE_LOCK ? STEP_TAKEN : STEP_LAST;
    }
    if (file->holder != 0)
        return STEP_IMPOSSIBLE;
    file->holder = o->id;
    return STEP_LAST;
}

enum step path_model_step(struct path_model *model, const struct operation *o, struct walk *walk,
                          unsigned guess)
{
    uint32_t paths = o->verb == VERB_FILE_RENAME ? 2 : 1;

    if (o->verb == VERB_LINK_SWAP) {
        model->link = o->a;
        return STEP_LAST;
    }
    if (o->verb == VERB_DIR_RENAME)
        return rename_directory(model, o->a, o->b);
    if (o->verb == VERB_FILE_UNLOCK)
        return unlock(model, o);
    if (o->outcome == OUTCOME_UNKNOWN)
        *walk = (struct walk){.file = nth_file(model, guess)->id,
                              .directories = {guess / DIRECTORIES, guess % DIRECTORIES},
                              .directories_found = paths};
    if (walk->directories_found < paths)
        return find_directory(model, o, walk);
    if (o->verb == VERB_FILE_REMOVE || o->verb == VERB_FILE_RENAME)
        return vacate_name(model, o, walk);
    if (walk->file != 0)
        return use_file(model, o, walk);
    walk->file = file_at(model, walk->directories[0], o->a)->id;
    return STEP_TAKEN;
}
