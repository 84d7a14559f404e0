cimport cython
from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t

ctypedef Py_ssize_t Index

cdef extern from *:
    ctypedef void vectorized "VECTORIZED void"  # see setup.py

@cython.locals(words=uint32_t[::1], space=uint32_t, count=Index, at=Index, is_letter=bint, follows_a_letter=bint)
cpdef words_in(const uint16_t[::1] characters, const uint8_t[::1] script_of, uint8_t script, uint8_t any_script)

@cython.locals(
    space=uint32_t, mix=uint32_t, run=uint32_t, word=uint32_t, shorter=uint32_t[::1], longer=uint32_t[::1],
    shorts=Index, longs=Index, at=Index, last=Index,
)
cpdef hash_n_grams(const uint32_t[::1] words)

@cython.locals(is_seen=uint8_t[::1], distinct=uint32_t[::1], count=Index, at=Index, row=Index)
cpdef distinct_rows(const uint32_t[::1] rows, Index most)

@cython.locals(totals=int32_t[::1], at=Index)
cpdef sum_rows(const uint8_t[:, ::1] weights, const uint32_t[::1] rows)

cdef Index _checked(uint32_t row, Index rows) except -1

@cython.locals(start=Index, at=Index, row=Index, language=Index)
cdef vectorized _add_rows(
    const uint8_t[:, ::1] weights, const uint32_t[::1] rows, uint8_t[::1] eight, int32_t[::1] totals
) noexcept
