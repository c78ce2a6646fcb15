#include "offset.h"  // written by run.sh

struct Particle {
    int x, y;
};
