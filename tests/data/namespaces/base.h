// Two counters in a header. Each must be one, for the package that exports it and all who use it.
inline int &visits() { static int count; return count; }
inline int &shared_with_cc() { static int count; return count; }
