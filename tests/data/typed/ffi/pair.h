struct Pair { float a, b; };
extern "C" { void move(struct Own *, const Pair &); }
