#pragma once

#include "common/options/flags.h"

extern const struct box_command langbot_serve_command;
extern const struct box_command langbot_run_command;

/* How box langbot run gives its --allow-host to the server that LangBot spawns. */
#define ALLOW_HOSTS_VARIABLE "BOX_LANGBOT_ALLOW_HOSTS"

/* And its --disk. LangBot would take a BOX__ variable for a setting of its own. */
#define DISK_VARIABLE "BOX_LANGBOT_DISK"

/* Makes --disk the setting box.local.workspace_quota_mb. */
bool take_disk_flag(const char *disk_flag, GError **error);

/* Makes --allow-host the setting box.allow_hosts. */
bool take_allow_host_flag(char *const *allow_hosts_flag, GError **error);

bool check_no_tenant_flag(const char *tenant_flag, GError **error);
