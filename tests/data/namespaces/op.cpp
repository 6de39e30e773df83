// Nothing names this file. `enrol` is a Rust function.
extern "C" void enrol(int value);
static const int enrolled = (enrol(VALUE), 0);
