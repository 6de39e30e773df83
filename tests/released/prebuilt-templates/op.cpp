// Nothing names this file.
extern int enrolled;
static int once = ++enrolled;
