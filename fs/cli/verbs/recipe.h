/* recipe.h: verbs that are scripts. They are the files in ../share/coordfs/recipes, seen from
 * coord's own directory, and any program on PATH named coord-VERB. */
#pragma once

#include "fs/cli/io/args.h"

/* Returns NULL if there is no such recipe. */
const struct verb *recipe_find(const char *name);

/* If a recipe's script started this process, has it killed when the script ends. A shell passes on
 * no signals. */
void recipe_end_with_script(void);

/* Shows each recipe that comes with coord, in the order of their names. */
void recipe_each(void (*show)(const struct verb *recipe));
