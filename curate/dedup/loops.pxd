cimport cython
from libc.stdint cimport uint8_t, uint32_t, uint64_t

cdef extern from *:
    ctypedef void vectorized "VECTORIZED void"  # see setup.py

@cython.locals(
    words=uint64_t[::1], hashes=uint64_t[::1], place=uint64_t, gap=uint8_t, letter=uint8_t, kind=uint8_t, before=uint8_t,
    count=Py_ssize_t, width=Py_ssize_t, offset=Py_ssize_t, at=Py_ssize_t,
)
cpdef hash_shingles(const uint32_t[::1] codes, const uint8_t[::1] kind_of, Py_ssize_t most_words)

@cython.locals(first=uint64_t, second=uint64_t)
cdef uint64_t _mix(uint64_t value) noexcept

@cython.locals(signature=uint32_t[::1], mixed=uint32_t[::1], at=Py_ssize_t)
cpdef min_hash(const uint32_t[::1] hashes, const uint32_t[:, ::1] permutations)

@cython.locals(first=uint32_t, second=uint32_t)
cdef uint32_t _mix_32(uint32_t value) noexcept

@cython.locals(factor=uint32_t, offset=uint32_t, least=uint32_t, number=Py_ssize_t, at=Py_ssize_t)
cdef vectorized _find_least(const uint32_t[::1] hashes, const uint32_t[:, ::1] permutations, uint32_t[::1] signature) except *
