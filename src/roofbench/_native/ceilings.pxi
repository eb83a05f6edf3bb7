import os

from roofbench._base.errors import UnsupportedHostError


cdef extern from "ceilings/team.h" nogil:
    enum:
        RB_CEILING_GRAIN
        RB_CEILING_MOST_KERNELS

    ctypedef struct rb_ceiling_kernel:
        const char *name
        int width
        double loaded_share

    ctypedef struct rb_team:
        pass

    ctypedef struct rb_trial:
        const rb_ceiling_kernel *kernel
        const size_t *working_sets
        size_t step
        double warm_up_seconds, warm_up_work, slice_seconds
        size_t slice_count

    ctypedef struct rb_slice:
        pass

    size_t rb_ceiling_kernels(rb_isa isa, const rb_ceiling_kernel **kernels)
    int rb_team_open(rb_team **team, const int *cpus, size_t count, size_t bytes)
    void rb_team_close(rb_team *team)
    int rb_team_touch(rb_team *team, size_t bytes)
    int rb_team_run(rb_team *team, const rb_trial *trial, rb_slice *slices)

CEILING_GRAIN = RB_CEILING_GRAIN


ctypedef const rb_ceiling_kernel *ceiling_kernel_pointer


cdef list list_ceiling_kernels(ceiling_kernel_pointer *kernels):
    cdef rb_isa isa
    select_isa(&isa)
    return [
        (kernels[index].name.decode(), 8 * kernels[index].width, kernels[index].loaded_share)
        for index in range(rb_ceiling_kernels(isa, kernels))
    ]


def ceiling_kernels():
    """Returns each kernel's name, bits and share of loads. A host that cannot be measured has none."""
    cdef ceiling_kernel_pointer[RB_CEILING_MOST_KERNELS] kernels
    return list_ceiling_kernels(kernels)


cdef int check_team(int error, str action) except -1:
    if error:
        raise UnsupportedHostError(f"cannot {action}: {os.strerror(error)}")
    return 0


cdef class CeilingTeam:
    """Pinned threads, each with memory of its own. It takes one caller at a time."""

    cdef rb_team *team
    cdef size_t count
    cdef ceiling_kernel_pointer[RB_CEILING_MOST_KERNELS] kernels
    cdef list listed

    def __cinit__(self, cpus, size_t bytes_each):
        cdef int[RB_MAX_CPUS] numbers
        cdef int error
        self.listed = list_ceiling_kernels(self.kernels)
        for cpu in cpus[:RB_MAX_CPUS]:
            numbers[self.count] = cpu
            self.count += 1
        with nogil:
            error = rb_team_open(&self.team, numbers, self.count, bytes_each)
        check_team(error, f"start {self.count} pinned threads with {bytes_each >> 20} MiB each")

    def __dealloc__(self):
        if self.team:
            rb_team_close(self.team)

    def close(self):
        if self.team:
            rb_team_close(self.team)
            self.team = NULL

    cdef rb_team *opened(self) except NULL:
        if not self.team:
            raise ValueError("the team is closed")
        return self.team

    def touch(self, size_t bytes_each):
        cdef rb_team *team = self.opened()
        cdef int error
        with nogil:
            error = rb_team_touch(team, bytes_each)
        check_team(error, "write the measurement's memory")

    def run(self, kernel, working_sets, *, step, warm_up_seconds, warm_up_work, slice_seconds, slice_count):
        """Runs one of `ceiling_kernels()`, and returns the bytes of an rb_slice for each thread and slice."""
        cdef rb_team *team = self.opened()
        cdef size_t[RB_MAX_CPUS] sizes
        cdef int error
        for index in range(self.count):
            sizes[index] = working_sets[index]
        cdef size_t place = self.listed.index(kernel)
        cdef rb_trial trial = rb_trial(
            self.kernels[place], &sizes[0], step, warm_up_seconds, warm_up_work, slice_seconds, slice_count
        )
        slices = bytearray(slice_count * (self.count * sizeof(rb_slice)))
        cdef char *buffer = slices
        with nogil:
            error = rb_team_run(team, &trial, <rb_slice *>buffer)
        check_team(error, f"run the {kernel[0]} kernel on {self.count} pinned threads")
        return slices
