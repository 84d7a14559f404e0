cimport cython

@cython.final
cdef class Elements:
    cdef readonly object tree
    cdef readonly list all
    cdef dict _by_tag, _by_attribute, _all_values

    @cython.locals(numbers=list, values=dict, value=str)
    cdef _add(self, number, tag, dict attributes)

    @cython.locals(values=dict, tried=list, numbers=list, value=str, wanted=str, operator=str)
    cdef list _matching(self, str tag, tuple conditions)

    cdef str _all_values_of(self, name)

cdef bint _holds(str value, str operator, str wanted) except -1
