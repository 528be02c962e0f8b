/* A kernel that runs covered.c. */

#include "machine.h"

void covered(int rounds);

void start(long cpu) {
    covered(20);
    power_off();
}
