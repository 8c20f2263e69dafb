#pragma once

// Each prints to the standard output, and throws if it fails.

void list_devices();
void show_cache();
void clear_cache();
