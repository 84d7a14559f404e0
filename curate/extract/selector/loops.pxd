cimport cython
from libc.stdint cimport uint8_t, uint32_t

ctypedef Py_ssize_t Index

@cython.locals(counts=Index[:, ::1], text=Index, last=Index, at=Index, code=Index)
cpdef count_kinds(const uint32_t[::1] codes, const uint8_t[::1] kind_of, Index texts, Index kinds)

@cython.locals(
    hashes=uint32_t[::1], texts=Index[::1], last=Index, words=Index, text=Index, at=Index, code=Index,
    kind=uint8_t, kind_before=uint8_t, word=uint32_t, letter=uint32_t, letter_before=uint32_t,
)
cpdef hash_words(
    const uint32_t[::1] codes, const uint8_t[::1] kind_of, const uint32_t[::1] letter_of, const uint8_t[:, ::1] opens_word
)

@cython.locals(
    sums=double[:, :, ::1], running=double[::1], by_path=double[::1],
    regions=Index, blocks=Index, amount=Index, path=Index, region=Index, block=Index,
)
cpdef sum_over_regions(
    const double[:, ::1] amounts, const Index[:, ::1] first, const Index[:, ::1] end, const Index[::1] paths, Index path_count
)
