#include "base.h"
extern "C" int base_visits() { return visits(); }
extern "C" void base_count() { shared_with_cc() += 5; }
