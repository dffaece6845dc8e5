/* verbs.h: coordd's verbs for administrators. Each logs its failure and returns the exit status. */
#pragma once

#include "server/admin/command.h"

int run_status(const struct command *command);
int run_sessions(const struct command *command);
int run_locks(const struct command *command);
int run_expire(const struct command *command);
int run_member_list(const struct command *command);
int run_member_add(const struct command *command);
int run_member_remove(const struct command *command);
int run_backup(const struct command *command);
int run_restore(const struct command *command);
int run_extract(const struct command *command);
int run_import(const struct command *command);
int run_keygen(const struct command *command);
int run_key_issue(const struct command *command);
int run_key_grant(const struct command *command);
int run_key_revoke(const struct command *command);
int run_key_list(const struct command *command);
