/* Asks the driver what a platform or device is, so that a replay can find it again by name. */
#pragma once
#include "../compiler.h"

void describe_new_objects(void *real);
