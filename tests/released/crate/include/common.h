#define FROM_HEADER 6
