# cython: language_level=3, boundscheck=False, wraparound=False
"""The C core's bindings, a file per topic. One extension means one thread pool and one clock."""

include "platform.pxi"
include "clock.pxi"
include "blocks.pxi"
include "stalls.pxi"
include "isa.pxi"
include "classify.pxi"
include "groups.pxi"
include "ceilings.pxi"
include "calls.pxi"
include "chakra.pxi"
include "graph.pxi"
