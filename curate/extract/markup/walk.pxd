cimport cython

@cython.final
cdef class _Walk:
    cdef readonly object outline
    cdef list _parts, _rows
    cdef str _lead, _marker, _indent
    cdef object _markers
    cdef Py_ssize_t _gap, _box, _level, _depth, _linked, _bold, _italic, _links, _pictures, _controls, _rules
    cdef size_t _list_number
    cdef bint _in_link, _in_bold, _in_italic, _in_code, _lays_out

    @cython.locals(boxes=list, blocks=list, attributes=dict, number=Py_ssize_t, start=Py_ssize_t)
    cdef box(self, node, str tag)

    @cython.locals(text=str, tag=str)
    cdef _children(self, parent)

    @cython.locals(attributes=dict, classes=str, style=str, display=str, start=Py_ssize_t)
    cdef str _phrase(self, node, str tag, str before)

    cdef _keep_apart(self, Py_ssize_t at, str before, str classes)
    cdef _inline_code(self, node)
    cdef _other(self, node, str tag)
    cdef bint _is_in_a_sentence(self, node, str tag) except -1
    cdef _break(self, bint only_once=*)
    cdef _end_block(self)
    cdef _add(self, block)

@cython.locals(walk=_Walk)
cpdef outline_of(body)
