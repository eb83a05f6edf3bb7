import os

from roofbench._base.errors import InputError


cdef extern from "platform/isa.h" nogil:
    ctypedef enum rb_isa:
        RB_ISA_COUNT
    const char *rb_isa_name(rb_isa isa)
    bint rb_isa_select(rb_isa *selected)


cdef int select_isa(rb_isa *selected) except -1:
    if rb_isa_select(selected):
        return 0
    names = ", ".join([rb_isa_name(<rb_isa>isa).decode() for isa in range(<int>RB_ISA_COUNT)])
    raise InputError(f"ROOFBENCH_ISA is {os.environ.get('ROOFBENCH_ISA')!r}; it must be one of {names}")


def active_isa():
    cdef rb_isa isa
    select_isa(&isa)
    return rb_isa_name(isa).decode()
