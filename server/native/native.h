/* native.h: the server's end of <coord/wire.h>, a codec over service.h. */
#pragma once

#include "server/service/connection.h"

extern const struct front_end native_front_end;
