#pragma once

/* As a command's first word, this stands for the image's entry point. Any further words replace the image's Cmd. */
#define BOX_ENTRY_POINT "@entrypoint"

/* The member of a provider's description that has the image's Entrypoint, Cmd and WorkingDir. */
#define BOX_IMAGE_SETTINGS "image_settings"
