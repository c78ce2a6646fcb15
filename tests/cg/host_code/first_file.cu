struct Same { int value() { return 1; } };
struct Other { int value() { return 2; } };
static int helper() { return 3; }
static int wrapper() { return helper(); }
static int scratch;
int from_first() { return Same().value() + Other().value() + wrapper(); }
int main() { return 0; }
