cimport cython
from libc.stdint cimport int16_t, int32_t, uint8_t

ctypedef Py_ssize_t Index

@cython.locals(
    answers=uint8_t[:, ::1], totals=int32_t[::1], reached=uint8_t[::1],
    blocks=Index, levels=Index, trees=Index, question=Index, figure=Index, tree=Index, level=Index,
)
cpdef add_leaves(
    const float[:, ::1] values,
    const int32_t[::1] figures,
    const float[::1] borders,
    const int32_t[:, ::1] questions,
    const int16_t[:, ::1] leaves,
)

cdef Index _checked(Index index, Index length) except -1

@cython.locals(block=Index)
cdef void _ask(const float[:, ::1] values, Index figure, float border, uint8_t[:, ::1] answers, Index question) noexcept

@cython.locals(block=Index)
cdef void _descend(const uint8_t[:, ::1] answers, Index question, uint8_t[::1] reached) noexcept

@cython.locals(block=Index)
cdef void _collect(const int16_t[:, ::1] leaves, Index tree, uint8_t[::1] reached, int32_t[::1] totals) noexcept
