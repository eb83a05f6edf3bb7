/* Lets the bindings link where there is no timing code. */
#include <errno.h>
#include <stdlib.h>

#include "ceilings/team.h"

#pragma GCC diagnostic ignored "-Wunused-parameter"

size_t rb_ceiling_kernels(rb_isa isa, const rb_ceiling_kernel *kernels[RB_CEILING_MOST_KERNELS]) {
    return 0;
}
int rb_team_open(rb_team **team, const int *cpus, size_t count, size_t bytes) {
    return ENOSYS;
}
void rb_team_close(rb_team *team) {
    abort();
}
int rb_team_touch(rb_team *team, size_t bytes) {
    abort();
}
int rb_team_run(rb_team *team, const rb_trial *trial, rb_slice *slices) {
    abort();
}
