struct Same { int value() { return 1; } };
struct Other { int value() { return 20; } };
static int helper() { return 30; }
static int wrapper() { return helper(); }
static int scratch;
int uses_same() { return Same().value(); }
int uses_other() { return Other().value(); }
int uses_wrapper() { return wrapper(); }
int uses_scratch() { return scratch = 1; }
int main() { return 1; }
