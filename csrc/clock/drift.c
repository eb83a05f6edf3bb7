#include "clock/drift.h"

#include <math.h>
#include <string.h>

#include "clock/estimator.h"

static const double MIX_TOLERANCE = 0.03;

void rb_drift_init(rb_drift *drift) {
    *drift = (rb_drift){.quiet_mix = INFINITY};
}

void rb_drift_observe(rb_drift *drift, double addition_error, double mix_cycles, double step) {
    drift->recent[drift->count++ % RB_DRIFT_WINDOW] = mix_cycles;
    if (drift->count >= RB_DRIFT_WINDOW) {
        /* A figure that a change of clock rate made too low would otherwise condemn every later one. */
        double sorted[RB_DRIFT_WINDOW];
        memcpy(sorted, drift->recent, sizeof sorted);
        drift->quiet_mix = fmin(drift->quiet_mix, rb_median(sorted, RB_DRIFT_WINDOW));
    }
    drift->is_drifting = !(fabs(addition_error) <= RB_CHECK_TOLERANCE) ||
                         !(mix_cycles <= drift->quiet_mix * (1 + MIX_TOLERANCE) + step);
}
