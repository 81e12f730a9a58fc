#pragma once

#include "common/options/flags.h"

extern const struct box_command langbot_serve_command;
extern const struct box_command langbot_run_command;

/* How box langbot run gives its --network and --allow-host to the server that LangBot spawns. */
#define NETWORK_VARIABLE "BOX_LANGBOT_NETWORK"
#define ALLOW_HOSTS_VARIABLE "BOX_LANGBOT_ALLOW_HOSTS"

/* And its --disk. LangBot would take a BOX__ variable for a setting of its own. */
#define DISK_VARIABLE "BOX_LANGBOT_DISK"

/* And its --checkpoint. */
#define CHECKPOINT_VARIABLE "BOX_LANGBOT_CHECKPOINT"

/* Makes --disk the setting box.local.workspace_quota_mb. */
bool take_disk_flag(const char *disk_flag, GError **error);

#define NETWORK_OPTION BOX_SHARED_VALUE("network", 0, network, "off|public|on", "what LangBot's \"on\" gets (public)")

/* Makes --network and --allow-host the settings box.default_network and box.allow_hosts. */
bool take_network_flags(const struct box_flags *flags, GError **error);

bool check_no_tenant_flag(const char *tenant_flag, GError **error);
