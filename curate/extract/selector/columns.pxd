cimport cython

ctypedef Py_ssize_t Index

@cython.locals(columns=Index[:, ::1], number=Index, text=str)
cpdef block_columns(outline)

@cython.locals(
    starts=Index[::1], ends=Index[::1], outermost=Index[::1], above=Index[::1], depths=Index[::1], paths=Index[::1],
    number=Index, parent=Index, is_wrapped=bint,
)
cpdef box_columns(outline)

@cython.locals(numbers=Index[::1], at=Index)
cpdef numbered(list names)
