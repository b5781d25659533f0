/* Stands between the driver and the application's callbacks, so that calls made in them are recorded. */
#pragma once
#include "../../api.h"
#include "../compiler.h"

void put_callback(enum callback_kind kind, void **function, void **user_data);
