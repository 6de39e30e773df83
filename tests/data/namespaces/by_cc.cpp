#include "base.h"
extern "C" int counted_by_cc() { return ++shared_with_cc(); }
